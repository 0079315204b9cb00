"""The site over HTTP: what it lists, what it spends, and whom it refuses."""

from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from kappaloop.core.ledger import Showing
from kappaloop.core.lessons import is_for_training
from kappaloop.store.store import open_store
from tests.support.model_server import says, score
from tests.support.month import FIRST_DAY, day_of_runs, incident, lay_out, remember
from tests.support.records import record, write, write_records
from tests.support.study import number_of, scoring, write_study

STORE = Path(".kappaloop/store.db")
ALL = {f"t{number}" for number in range(60)}


def soup(reply):
    assert reply.status_code == 200, reply.text[-600:]
    return BeautifulSoup(reply.text, "html.parser")


def ids(page):
    return [link.text for link in page.select("a.to-run")]


def showings():
    with open_store(STORE) as store:
        return list(store.ledger.all(Showing).values())


def labels_on(trace_id):
    with open_store(STORE) as store:
        return [answer for answer in store.answers() if answer.trace_id == trace_id]


@pytest.fixture
def development(cli, sweep, server):
    """60 runs. People fail every third. The judge agrees, but for the first 12. Gives the development half."""
    levels = [5 if number % 3 else 1 for number in range(60)]
    write_study(levels)
    server.answer = scoring([5 if (level == 5) != (number < 12) else 1 for number, level in enumerate(levels)])
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    with open_store(STORE) as store:
        return {entry.id for entry in store.trace_entries() if is_for_training(entry.unit)}


def test_pages_and_neighbours_keep_to_the_filter_and_spend_no_label(cli, development, site):
    client = site()
    first = soup(client.get("/"))
    second = soup(client.get(first.select_one("[data-key=n]")["href"]))
    assert (ids(first) + ids(second), second.select("[data-key=n]")) == (sorted(ALL), [])
    back = soup(client.get(second.select_one("[data-key=p]")["href"]))
    assert (ids(back), back.select("[data-key=p]")) == (ids(first), [])

    failed = soup(client.get("/?show=failed"))
    assert ids(failed) == [run["id"] for run in cli("runs --failed --json").json["runs"]]
    run = soup(client.get(failed.select("a.to-run")[2]["href"]))
    around = [soup(client.get(run.select_one(f"[data-key={key}]")["href"])).h1.text for key in "kj"]
    assert around == [ids(failed)[1], ids(failed)[3]]
    assert "Score 1 on a scale of 1 to 5" in run.text
    for address in (
        "/?show=x",
        "/?where=a",
        "/?since=then",
        "/?judge=x",
        "/?up_to=x",
        "/run?id=x",
        "/prompt?id=t1&of=x",
    ):
        assert client.get(address).status_code == 400
    assert (run.select(".label"), showings()) == ([], [])


def test_labels_show_when_asked_for_and_held_out_ones_only_when_revealed(development, site):
    client, held_out = site(), min(ALL - development)
    assert soup(client.get(f"/run?id={held_out}&labels=1&reveal=1")).select(".label") == []
    assert showings() == []
    assert len(soup(client.get(f"/run?id={min(development)}&labels=1")).select(".label")) == 1
    assert set(ids(soup(client.get("/?show=disagree")))) == development & {f"t{number}" for number in range(12)}

    revealing = site(reveal=True)
    soup(revealing.get("/"))
    assert [each.is_reveal for each in showings()] == [False]
    assert len(soup(revealing.get(f"/run?id={held_out}")).select(".label")) == 1
    assert {each.is_reveal for each in showings()} == {False, True}


def test_a_confusion_cell_leads_to_its_runs(cli, development, site):
    cli("calibrate")
    client = site(reveal=True)
    cells = soup(client.get("/report")).select(".confusion a")
    assert (len(cells), showings()) == (4, [])
    assert [len(ids(soup(client.get(cell["href"])))) for cell in cells] == [int(cell.text) for cell in cells]
    for name in ("Metrics", "Dashboard"):
        assert soup(client.get(f"/{name.lower()}")).select_one("[aria-current]").text == name


def test_a_cell_keeps_the_threshold_that_the_report_fitted(cli, sweep, server, site):
    write_study([5, 1] * 20)
    server.answer = scoring([2, 1] * 20)  # The rubric fails them all.
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    client = site(reveal=True)
    true_passes = soup(client.get("/report")).select_one(".confusion a")
    listed = soup(client.get(true_passes["href"]))
    assert (true_passes.text, len(ids(listed))) == ("20", 20)
    assert "as in the report" in listed.select_one(".finding").text


def test_a_slice_a_version_a_day_and_an_incident_lead_to_their_runs(cli, sweep, site):
    runs = [run for day in range(3) for run in day_of_runs(day, count=8, version=f"v{day // 2}")]
    write_records(run | {"plan": ["Read" + "!" * number, "Answer"]} for number, run in enumerate(runs))
    sweep("--judge plan_quality")
    cli("labels import", write("l.csv", "trace_id,judge,annotator,score\nt0,plan_quality,by-construction,5\n"))
    write("kappaloop.yaml", "slices: [region]")
    write("monitor.yaml", "rules: [{name: eu, type: threshold, metric: success, min: 1, where: {region: eu}}]")
    lay_out({"type": "timeseries", "metric": "success"})
    remember(incident(1, rule="eu", began_at=FIRST_DAY + 86_400_000))
    client = site()

    def behind(path, selector):
        return [ids(soup(client.get(link["href"]))) for link in soup(client.get(path)).select(selector)]

    eu, us, *thirds = behind("/report", "[data-column=Slice] a")
    assert (len(eu), len(us), list(map(len, thirds))) == (6, 18, [8, 8, 8])
    assert sorted(run for third in thirds for run in third) == sorted(eu + us)
    assert list(map(len, behind("/metrics", "#metrics p a"))) == [16, 8]
    assert behind("/dashboard", "svg a")[-1] == [f"t{200 + number}" for number in range(8)]
    assert behind("/dashboard", "#incidents a") == [["t100", "t104", "t200", "t204"]]


def test_the_list_opens_with_its_counts_which_stop_early_and_say_so(sweep, server, site, monkeypatch):
    write_records([*(record(f"t{n}", arguments=[{"id": n}]) for n in range(60)), record("t60", plan=None)])
    server.answer = lambda request: says("No.") if number_of(request) == 59 else score(1 + number_of(request) % 5)
    sweep("--judge plan_quality", expect=3)
    client = site()

    def conclusion(address):
        return soup(client.get(address)).select_one(".conclusion").text

    whole = "Of 61 runs, 36 failed, 23 passed, 1 is undecided and 1 is not scored."
    assert [conclusion(each) for each in ("/", "/?after=t5")] == [whole] * 2
    assert conclusion("/?show=failed") == "36 runs are failed by a judge."
    assert conclusion("/?text=nowhere") == "No run matches."
    assert conclusion("/pair?beside=t0&id=t4") == "t0 failed and t4 passed; their tool calls first differ at call 1."
    monkeypatch.setattr("kappaloop.workflows.view.list_pages.MOST_COUNTED", 55)
    assert conclusion("/").startswith("Of the first 55 runs, ")


def test_a_runs_conclusion_goes_by_the_calibrated_model_as_the_list_does(cli, development, sweep, server, site):
    server.answer = lambda request: score(1)
    sweep("--judge plan_quality", model="openai/harsh")
    client = site()

    def conclusion():
        return soup(client.get("/run?id=t13")).select_one(".conclusion").text

    assert conclusion() == "This run is failed by plan_quality (openai/harsh); passed by plan_quality (openai/judge)."
    cli("calibrate")
    assert conclusion() == "This run is passed by plan_quality."


def test_a_kind_of_failure_filters_the_list_and_shows_on_its_runs(cli, sweep, server, site):
    write_records(record(f"t{number}") for number in range(4))
    server.answer = lambda request: says({"reason": f"Fault {number_of(request)}.", "score": 1})
    sweep("--judge plan_quality")
    assert "Run `kappaloop kinds` first" in cli("runs --kind late", expect=2).err
    write("kinds.yaml", "{model: openai/judge, kinds: {late: A step is late.}}")
    server.answer = lambda request: says(
        {"reason": "Read.", "kind": "late" if "Fault 2" in request.prompt else "other"}
    )
    cli("kinds --api-base", server.url)
    client = site()
    run = soup(client.get("/run?id=t2"))
    assert "not calibrated" in run.find("a", string="late").find_next("small").text
    assert ids(soup(client.get(run.find("a", string="late")["href"]))) == ["t2"]
    assert [each["id"] for each in cli("runs --kind other --json").json["runs"]] == ["t0", "t1", "t3"]
    assert client.get("/?kind=lost").status_code == 400
    write("kinds.yaml", "{model: openai/judge, judges: gone, kinds: {late: A step is late.}}")
    assert soup(client.get("/run?id=t2")).find("a", string="late") is None


def test_a_correction_is_not_blind_and_does_not_give_away_a_held_out_label(development, site):
    client, held_out = site(), min(ALL - development)
    (before,) = labels_on(held_out)
    form = {"judge": "plan_quality", "annotator": before.annotator, "score": "3", "comment": "Half right."}
    assert client.post(f"/label?id={held_out}", data=form | {"score": "9"}).status_code == 400
    saved = soup(client.post(f"/label?id={held_out}&labels=1", data=form))
    assert ("The answer is saved" in saved.text, saved.select(".label"), showings()) == (True, [], [])
    (correction,) = (each for each in labels_on(held_out) if each != before)
    assert (correction.level, correction.is_correction, correction.saw_verdict) == (3, True, True)


def test_a_refusal_names_the_field_and_no_flag(development, site):
    assert "Since yesterday: write a date" in site().get("/?since=yesterday").text


def test_a_tag_filters_the_list_and_goes_with_its_run(cli, sweep, site):
    write_records(map(record, "abc"))
    sweep("--judge plan_quality")
    client = site()
    for run, tag in (("a", "Wrong  Refund"), ("a", "wrong refund"), ("b", "wrong refund"), ("c", "quoted 4242x")):
        soup(client.post(f"/tag?id={run}", data={"tag": tag}))
    assert ids(soup(client.get("/?tag=Wrong+refund"))) == ["a", "b"]
    assert [run["id"] for run in cli("runs --tag 'Wrong refund' --json").json["runs"]] == ["a", "b"]
    assert soup(client.post("/untag?id=a", data={"tag": "wrong refund"})).select(".tag") == []
    assert client.post("/tag?id=a", data={"tag": " "}).status_code == 400

    write("kappaloop.yaml", "settings: {redact: ['4242x']}")
    assert soup(client.get("/run?id=c")).select_one(".tag a").text == "quoted [redacted 1]"
    cli("forget --id c --yes")
    assert not any(b"4242x" in path.read_bytes() for path in STORE.parent.glob("store.db*"))
    write_records([record("b", output="closed")])
    sweep("--judge plan_quality --replace")
    assert ids(soup(client.get("/?tag=wrong+refund"))) == []


def test_other_sites_and_hosts_can_neither_read_nor_write(development, site):
    client, run = site(), min(development)
    foreign = [
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1"},
        {"Origin": "null"},
    ]
    own = client.headers.pop("Origin")
    for headers in [*foreign, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]:
        assert client.get(f"/run?id={run}&labels=1", headers=headers).status_code == 403
    for headers in [*foreign, {}]:
        assert client.post(f"/tag?id={run}", data={"tag": "x"}, headers=headers).status_code == 403
    assert client.get(f"/tag?id={run}&tag=x", headers={"Origin": own}).status_code == 405
    page = client.get(f"/run?id={run}")
    assert (soup(page).select(".tag"), showings()) == ([], [])
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]


def test_the_prompt_is_the_one_that_was_sent_and_later_redaction_applies_everywhere(sweep, server, site):
    secret = "ann@example.org"
    write_records(record(name, task=f"Mail {secret}.", output=secret, metadata={"to": secret}) for name in "ab")
    server.answer = lambda request: says({"reason": f"Step 1 mails {secret}.", "score": 1})
    sweep("--judge plan_quality")
    client = site()
    prompt = soup(client.get("/run?id=a")).find("a", string="Exact prompt")["href"]
    sent = [message["content"] for message in server.requests[0].body["messages"]]
    assert [each.text for each in soup(client.get(prompt)).select(".code")] == sent

    write("kappaloop.yaml", "settings: {redact: ['\\w+@example\\.org']}")
    for address in ("/", "/run?id=a", "/pair?id=a&beside=b", "/?beside=a", prompt):
        text = client.get(address).text
        assert (secret in text, "[redacted 1]" in text) == (False, True)
    assert ids(soup(client.get(f"/?text={secret}"))) == []
