"""Where each model's requests and keys go."""

import shutil
import ssl
import subprocess

import pytest
import yaml

from tests.support.model_server import ModelServer, refuses, says
from tests.support.records import read_lines, write
from tests.support.sweeps import all_written, write_runs

CLAUDE = "anthropic/claude-sonnet-4-5"
SWEEP = "sweep runs.jsonl --judge plan_quality --json"


@pytest.fixture(autouse=True)
def _one_run_and_hosted_keys(monkeypatch):
    write_runs(1)
    monkeypatch.setenv("OPENAI_API_KEY", "key-for-openai-1")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-for-anthropic-1")


@pytest.fixture
def other():
    with ModelServer() as running:
        yield running
        running.shutdown()


def configure(connections):
    write("kappaloop.yaml", yaml.safe_dump({"connections": connections}))


def test_each_model_has_its_own_address_key_version_and_headers(cli, server, other, monkeypatch, tmp_path):
    monkeypatch.setenv("EU", "key-for-europe-1")
    monkeypatch.setenv("GATE", "gate-pass-12345")
    azure = {"api_base": other.url.removesuffix("/v1"), "api_key_env": "EU", "api_version": "2025-04-01-preview"}
    configure({"azure/judge": azure, "openai/mine": {"api_base": server.url, "headers": {"X-Token": "${GATE}"}}})
    outcome = cli(SWEEP, "--model azure/judge --model openai/mine")
    (own,), (hosted,) = server.requests, other.requests
    assert (own.headers["x-token"], "key-for" in str(own.headers)) == ("gate-pass-12345", False)
    assert (hosted.headers["api-key"], "x-token" in hosted.headers) == ("key-for-europe-1", False)
    assert hosted.path.endswith("api-version=2025-04-01-preview")
    assert b"gate-pass" not in all_written(tmp_path, outcome)


def test_api_base_gets_no_request_or_key_of_another_provider(cli, server, other, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_BASE", other.url.removesuffix("/v1"))
    cli(SWEEP, f"--model openai/mine --model {CLAUDE} --api-base {server.url}")
    (own,), (hosted,) = server.requests, other.requests
    assert "anthropic" not in str(own.headers)
    assert (hosted.path, hosted.headers["x-api-key"]) == ("/v1/messages", "key-for-anthropic-1")


def test_openais_key_does_not_go_to_a_self_hosted_model_beside_it(cli, server, other, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    cli(SWEEP, f"--model hosted_vllm/mine --model openai/gpt-5.2 --api-base {server.url}")
    (own,), (hosted,) = server.requests, other.requests
    assert "key-for" not in str(own.headers)
    assert hosted.headers["authorization"] == "Bearer key-for-openai-1"


def test_api_base_with_one_provider_gets_that_providers_key(cli, server):
    cli(SWEEP, f"--model openai/a --model openai/b --api-base {server.url}")
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer key-for-openai-1"] * 2


def test_one_address_for_two_hosted_providers_is_refused(cli, server):
    outcome = cli(SWEEP, f"--model gemini/gemini-3.6-flash --model {CLAUDE} --api-base {server.url}", expect=2)
    assert ("`connections`" in outcome.err, server.requests) == (True, [])


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"api_key_env": "sk-abc123secret"}, "the name of a variable"),
        ({"api_key_env": "NOT_SET_ANYWHERE"}, "NOT_SET_ANYWHERE"),
        ({"headers": {"Authorization": "Bearer abc123secret"}}, "looks secret"),
        ({"api_key": "abc123secret"}, "unknown key"),
    ],
)
def test_a_bad_connection_is_named_without_its_secret(cli, server, connection, message):
    configure({"openai/mine": {"api_base": server.url, **connection}})
    outcome = cli(SWEEP, "--model openai/mine", expect=2)
    assert (message in outcome.err, "abc123secret" in outcome.err, server.requests) == (True, False, [])


@pytest.mark.parametrize("name", ["openai/gpt-5-2", "gpt-5.2", "OpenAI/gpt-5.2"])
def test_a_slip_in_a_connections_name_sends_nothing_to_the_provider(cli, server, other, monkeypatch, name):
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    configure({name: {"api_base": server.url}})
    assert "Correct the name" in cli(SWEEP, "--model openai/gpt-5.2", expect=2).err
    assert not other.requests
    configure({name: {"api_base": server.url}, "openai/gpt-5.2": {}})
    cli(SWEEP, "--model openai/gpt-5.2")
    assert (len(other.requests), server.requests) == (1, [])


def test_a_gateway_that_wants_a_key_is_not_blamed_on_openais(cli, server):
    configure({"openai/mine": {"api_base": server.url}})
    server.reply(refuses(401, "No key."))
    assert "`api_key_env`" in cli(SWEEP, "--model openai/mine", expect=2).err


def test_a_key_that_ends_in_a_line_break_stops_the_sweep_unsent(sweep, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-for-openai-1\n")
    assert "OPENAI_API_KEY holds a line break" in sweep(expect=2).err
    assert not server.requests


def test_a_password_in_the_address_stops_the_sweep_unsent(cli, server):
    outcome = cli(SWEEP, "--model openai/mine --api-base", server.url.replace("//", "//ann:hunter22@"), expect=2)
    assert ("password" in outcome.err, "hunter22" in outcome.err, server.requests) == (True, False, [])


def test_a_token_in_the_address_that_the_server_echoes_is_hidden(cli, server, tmp_path):
    server.answer = lambda request: refuses(400, f"Nothing at {request.path}")
    outcome = cli(SWEEP, f"--model openai/mine --out out.jsonl --api-base {server.url}?token=s3cr3t99", expect=3)
    assert "s3cr3t99" in server.requests[0].path
    assert b"s3cr3t99" not in all_written(tmp_path, outcome)


def test_a_stand_in_for_a_key_is_not_cut_from_a_reply(sweep, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    monkeypatch.setenv("CACHE_KEY", "plan_quality")
    sweep("--fused").shows(errors=0)
    server.reply(says({"reason": "It does not verify anything.", "score": 2}))
    sweep("--judge plan_quality --out out.jsonl")
    assert read_lines("out.jsonl")[0]["reason"] == "It does not verify anything."


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on the PATH")
@pytest.mark.parametrize("model", ["openai/mine", CLAUDE])
def test_a_certificate_that_is_not_trusted_stops_the_sweep(cli, server, model):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    outcome = cli(SWEEP, f"--model {model} --api-base", server.url.replace("http", "https"), expect=2)
    assert "SSL_CERT_FILE" in outcome.err
