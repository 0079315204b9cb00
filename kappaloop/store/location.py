"""Where a store is: a SQLite file, or a PostgreSQL database.

`PGPASSWORD` holds the password of a PostgreSQL store. `~/.pgpass` works too. A config that holds a password is refused.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from kappaloop.core.errors import InputError

DEFAULT_STORE = Path(".kappaloop/store.db")
_FORM = "postgresql://user@host:5432/database"
_MEANT_FOR_POSTGRES = re.compile(r"^postgres(ql)?[+:]|\b(password|dbname)=", re.I)
_SECRET_OPTIONS = ("password", "sslpassword")


@dataclass(frozen=True)
class Postgres:
    url: URL = field(repr=False)

    @property
    def has_password(self) -> bool:
        return bool(self.url.password) or any(name in self.url.query for name in _SECRET_OPTIONS)

    def __str__(self) -> str:
        return self.url.set(drivername="postgresql").difference_update_query(_SECRET_OPTIONS).render_as_string()


Location = Path | Postgres


def locate(given: str, root: Path) -> Location:
    """Read a store's location, given as a path or as a PostgreSQL URL.

    Messages never quote a URL as given, since it may hold a password.
    """
    scheme, is_url, _ = given.partition("://")
    if not is_url and not _MEANT_FOR_POSTGRES.search(given):
        return root / Path(given).expanduser()
    if not is_url or scheme.lower().partition("+")[0] not in {"postgresql", "postgres"}:
        raise InputError(f"The store is a SQLite file or a PostgreSQL database. Give a path, or {_FORM}.")
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        url = None
    # A bare @ in a password puts the rest of it into the host or the database's name.
    if url is None or "@" in f"{url.host}{url.database}":
        raise InputError(f"The store's URL cannot be read. Write it as {_FORM}, with the password in PGPASSWORD.")
    return Postgres(url.set(drivername="postgresql+psycopg"))
