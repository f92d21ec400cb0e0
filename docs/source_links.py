"""A MkDocs hook. A link out of docs/ works in the repository, but the built manual lacks its target."""

import re

LINK = re.compile(r"\[([^]]+)]\(\.\./([^)#]+)[^)]*\)")


def on_page_markdown(markdown: str, **_: object) -> str:
    """Replaces each such link with its text and the file's path."""
    return LINK.sub(lambda link: link[1] if link[2] in link[1] else f"{link[1]} (`{link[2]}`)", markdown)
