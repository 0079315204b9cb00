"""Write docs/reference/. `make docs` runs this."""

from docs.generate import FOLDER, pages

FOLDER.mkdir(exist_ok=True)
for file_name, page in pages().items():
    (FOLDER / file_name).write_text(page, encoding="utf-8", newline="\n")
