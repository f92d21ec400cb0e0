"""The suffixes of the tables that are read, by format."""

DELIMITED = (".csv", ".tsv", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
ALL = (*DELIMITED, *JSON, *PARQUET, *WORKBOOKS)
