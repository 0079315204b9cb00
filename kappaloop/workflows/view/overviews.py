"""The report, the metrics and the dashboard as pages of the site, where their counts lead to runs."""

import time
from dataclasses import replace

from flask import Response

from kappaloop.core.errors import InputError
from kappaloop.workflows.calibrate.run import calibrate
from kappaloop.workflows.dashboard.page import page_of_dashboard
from kappaloop.workflows.dashboard.read import read_dashboard
from kappaloop.workflows.measure.summary import report_on_store
from kappaloop.workflows.report.audit import Audit, default_title
from kappaloop.workflows.report.page import page_of_metrics
from kappaloop.workflows.view.address import address_of
from kappaloop.workflows.view.site import Site, with_menu

_WHERE_THE_RUNS_ARE = (
    "This page shows no single label, so it spends none. A confusion matrix's counts lead to the runs."
)


def report(site: Site) -> Response:
    workspace = site.workspace()
    measured = calibrate(workspace, publish=None)
    audit = replace(Audit.of_store(measured, workspace, 0), address_of=address_of)
    return with_menu(audit.to_html(title=default_title(measured), notes=_WHERE_THE_RUNS_ARE))


def metrics(site: Site) -> Response:
    with site.opened() as (workspace, store):
        found = report_on_store(workspace, store)
    if found is None:
        raise InputError("No run has been measured yet. Run `kappaloop metrics` on your trace files.")
    return with_menu(page_of_metrics(found, address_of=address_of))


def dashboard(site: Site) -> Response:
    found = read_dashboard(site.workspace(), clock=int(1000 * time.time()))
    return with_menu(page_of_dashboard(found, address_of=address_of))
