"""The tags that people put on runs. Like a label, a tag is about the run's content at the time."""

from sqlalchemy import select

from kappaloop.core.trace import Trace
from kappaloop.store.dialects import insert_into
from kappaloop.store.store import Store
from kappaloop.store.tables import tags, traces

_CURRENT = tags.join(traces, (tags.c.trace_id == traces.c.id) & (tags.c.trace_hash == traces.c.hash))


def put_tag(store: Store, trace: Trace, tag: str) -> None:
    with store.engine.begin() as connection:
        statement = insert_into(tags, connection.dialect.name).on_conflict_do_nothing()
        connection.execute(statement, {"trace_id": trace.id, "trace_hash": trace.hash, "tag": tag})


def remove_tag(store: Store, trace_id: str, tag: str) -> None:
    with store.engine.begin() as connection:
        connection.execute(tags.delete().where(tags.c.trace_id == trace_id, tags.c.tag == tag))


def tags_on(store: Store, trace_id: str) -> list[str]:
    with store.engine.connect() as connection:
        return sorted(connection.scalars(select(tags.c.tag).select_from(_CURRENT).where(tags.c.trace_id == trace_id)))


def ids_tagged(store: Store, tag: str) -> set[str]:
    with store.engine.connect() as connection:
        return set(connection.scalars(select(tags.c.trace_id).select_from(_CURRENT).where(tags.c.tag == tag)))
