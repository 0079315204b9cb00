"""Where traces can come from."""

import gzip
import json
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pandas as pd
import pytest
import s3fs
from moto.server import ThreadedMotoServer
from openai.types.chat import ChatCompletionMessage

from kappaloop import InputError, load_traces, register_format
from kappaloop.traces.formats import registry
from tests.support.records import agent, record, trace, user, write, write_records


def ids(*inputs, **options):
    return [each.id for each in load_traces(*inputs, **options)]


def test_folders_and_globs():
    for name in ("logs/b.json", "logs/a/deep.JSONL", "logs/.cache/x.json", "logs/notes.txt", "odd[1].json"):
        write_records([record(name)], name)
    assert ids("logs") == ["logs/a/deep.JSONL", "logs/b.json"]
    assert ids("logs/**/*.json", ["odd[1].json"]) == ["logs/b.json", "odd[1].json"]
    with pytest.raises(InputError, match=r"logs/\*.eval: no .json"):
        ids("logs/*.eval")


def test_standard_input_may_be_gzipped():
    command = [sys.executable, "-m", "kappaloop", "traces", "-", "--json"]
    done = subprocess.run(command, input=gzip.compress(json.dumps(record()).encode()), capture_output=True, check=True)
    assert json.loads(done.stdout)["calls"] == 1


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    settings = {
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in (settings | {"ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port())}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    yield boto3.Session().resource("s3").create_bucket(Bucket="logs")
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_objects_prefixes_and_globs_on_s3(bucket):
    bucket.put_object(Key="day1/a.jsonl.gz", Body=gzip.compress(json.dumps(record("a")).encode()))
    bucket.put_object(Key="day1/b.json", Body=json.dumps(record("b")))
    bucket.put_object(Key="day2/c.jsonl", Body=json.dumps(record("c")) + "\nbroken")
    assert load_traces("s3://logs/day1/a.jsonl.gz") == [trace("a")]
    assert (ids("s3://logs/day1"), ids("s3://logs/*/*.json")) == (["a", "b"], ["b"])
    with pytest.raises(InputError, match=r"^s3://logs/day2/c.jsonl, line 2"):
        ids("s3://logs")
    with pytest.raises(InputError, match=r"s3://logs/none.json cannot be read \(no such file"):
        ids("s3://logs/none.json")


def test_a_signed_address_is_read_and_never_quoted():
    write_records([record("a")])
    write("bad.jsonl", "broken")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://me:hunter2@127.0.0.1:{server.server_port}/{{}}?signature=hunter2"
        assert ids(address.format("runs.jsonl")) == ["a"]
        for name in ("bad.jsonl", "none.jsonl"):
            with pytest.raises(InputError, match=name) as refused:
                ids(address.format(name))
            assert "hunter2" not in str(refused.value)
        server.shutdown()


def test_dicts_lists_generators_frames_and_traces():
    records = [record("a", group=1, success=True), record("b")]
    expected = load_traces(write_records(records))
    for given in (records, iter(records), pd.DataFrame(records), pd.DataFrame(records).set_index("id"), expected):
        assert load_traces(given) == expected
    assert load_traces(*records) == expected
    with pytest.raises(InputError, match=r"argument 1, row 2: success"):
        load_traces(pd.DataFrame([record("a"), record("b", success="perhaps")]))


def test_a_message_list_may_hold_an_sdks_objects():
    asked = agent("Looking.", ("1", "get", {"n": 1}))
    (read,) = load_traces([user("Go."), ChatCompletionMessage(**asked)])
    assert read.hash == load_traces({"messages": [user("Go."), asked]})[0].hash


def test_a_registered_format_is_recognised_or_named(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})

    def read(row):
        return {"id": row["run"], "messages": [user(row["q"]), agent(row["a"])]} if row["run"] else None

    rows = write_records([{"run": "a", "q": "2+2?", "a": "4"}, {"run": None}])
    register_format("named", read)
    assert ids(rows, format="named") == ["a"]
    with pytest.raises(InputError, match="no known format"):
        ids(rows)
    register_format("seen", read, recognises=lambda row: "run" in row)
    assert ids(rows, record("b")) == ["a", "b"]
    with pytest.raises(InputError, match=r"argument 1: the reader 'seen' failed with KeyError\('q'\)"):
        ids({"run": "c"})
