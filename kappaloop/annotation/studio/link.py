"""The link that annotators are given."""

import gzip
import json
from base64 import urlsafe_b64encode

HOW_TO_START = "That page lists no tasks. Its button Label All Tasks gives each person their own runs."
_VIEW = {
    "title": "Press Label All",
    "filters": {
        "conjunction": "and",
        "items": [{"filter": "filter:tasks:id", "operator": "equal", "type": "Number", "value": 0}],
    },
}


def labelling_link(url: str, project: int) -> str:
    """The link to a page with the button Label All Tasks.

    Only that button makes Label Studio reserve each task for one person, and ignore the filters of the task list. A
    link straight to the form does neither. The link carries its own view of the list, which nobody else can change.
    That view is empty, since the list shows other people's answers.
    """
    view = urlsafe_b64encode(gzip.compress(json.dumps(_VIEW, separators=(",", ":")).encode(), mtime=0))
    return f"{url}/projects/{project}/data?tab={view.decode().rstrip('=')}"
