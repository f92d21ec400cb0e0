site_name: l2d_jax
site_description: Learning to defer in JAX
site_dir: build/docs
use_directory_urls: false # so that the pages can be opened from the disk

theme:
  name: readthedocs # which ships with MkDocs, fonts included
  highlightjs: false # which the browser would fetch from the network

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/public_names.py]
            filters: public
            members_order: source
            group_by_category: false
            heading_level: 3
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            separate_signature: true
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {returns_named_value: false, returns_multiple_items: false, warnings: false}

hooks:
  - docs/source_links.py

exclude_docs: |
  *.py
  __pycache__/

# --strict turns each of these warnings into a failure.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - Your first review queue: tutorial-queue.md
      - Your first study: tutorial-study.md
      - Both papers, from arrays: tutorial-arrays.md
  - How-to:
      - Your own data: your-data.md
      - Evaluating a queue: evaluating.md
      - Running a queue for months: service.md
      - Running a study: running.md
      - Large studies: launching.md
      - Adding a loss, method, network, predictor or expert: extending.md
      - Using the core in your own model: core.md
      - Developing the library: development.md
  - Reference:
      - Input and output files: files.md
      - Deferral methods: methods.md
      - Settings, data and result columns: settings.md
      - Stored formats: formats.md
      - API: api.md
      - Glossary: glossary.md
  - Results:
      - Real reviewers: real-reviewers.md
      - Limited expert predictions: limited.md
      - Several experts: population.md
      - Speed: speed.md
