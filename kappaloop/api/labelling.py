"""The methods of a Project that collect and keep people's labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from kappaloop.annotation.layout import Layout
from kappaloop.api import results
from kappaloop.api.arguments import JudgeOrName, names_of
from kappaloop.api.judge_lookup import swept_names
from kappaloop.api.project_folder import ProjectFolder
from kappaloop.api.tables import label_frame
from kappaloop.core.arguments import (
    Count,
    CountOrZero,
    OneOrMore,
    PathLike,
    Share,
    python_call,
    several,
)
from kappaloop.display.progress import status_line
from kappaloop.store.store import open_store_if_any
from kappaloop.workflows.label.correcting import set_label
from kappaloop.workflows.label.intake import import_labels
from kappaloop.workflows.label.pull import pull
from kappaloop.workflows.label.push import push
from kappaloop.workflows.label.sample import draw_round
from kappaloop.workflows.label.saving import save_labels
from kappaloop.workflows.label.sheet import export_sheet
from kappaloop.workflows.label.status import label_status
from kappaloop.workflows.label.studio import start_studio, stop_studio


class Labelling(ProjectFolder):
    @python_call
    def sample(
        self,
        size: Count | None = None,
        *,
        judges: OneOrMore[JudgeOrName] = (),
        new: bool = False,
        twice: Share | None = None,
        uniform: bool = False,
        seed: CountOrZero | None = None,
        agent_version: str | None = None,
    ) -> results.DrawnSample:
        """Draw `size` traces for people to label, or by default a fifth of them. Call it again to add more.

        `twice` is the share that two people label. `new` starts a new sample of all the traces swept so far.
        `agent_version` draws from that version alone, by default 40, so that people can confirm its pass rate.
        """
        workspace = self._workspace()
        drawn = draw_round(
            workspace,
            size=size,
            new=new,
            uniform=uniform or None,
            twice=twice,
            seed=seed,
            agent_version=agent_version,
            names=swept_names(workspace, judges),
        )
        return results.DrawnSample._from(drawn)

    @python_call
    def start_studio(
        self, *, host: str | None = None, port: Annotated[Count, Field(le=65535)] | None = None
    ) -> results.StudioAddress:
        """Start Label Studio in the background. The first use installs it."""
        with status_line() as on_status:
            running = start_studio(self._workspace(), host=host, port=port, on_status=on_status)
        return results.StudioAddress._from(running)

    @python_call
    def stop_studio(self) -> bool:
        """Stop this project's Label Studio, and say whether it was running. Its data stays."""
        return stop_studio(self._workspace())

    @python_call
    def push_labels(
        self, *, adjudicate: bool = False, queue: bool = False, new_project: bool = False, sample: Count | None = None
    ) -> results.PushSummary:
        """Send the sample to Label Studio, without any judge's output. `adjudicate` sends the disagreements."""
        with status_line() as on_status:
            pushed = push(
                self._workspace(),
                adjudicate=adjudicate,
                queue=queue,
                sample_number=sample,
                new_project=new_project,
                on_status=on_status,
            )
        return results.PushSummary._from(pushed)

    @python_call
    def pull_labels(self) -> results.ImportSummary:
        """Fetch the answers from Label Studio. Call it as often as you like."""
        with status_line() as on_status:
            return results.ImportSummary._from(pull(self._workspace(), on_status=on_status))

    @python_call
    def export_labels(
        self,
        path: PathLike,
        *,
        annotator: str | None = None,
        twice: bool = False,
        adjudicate: bool = False,
        limit: Count | None = None,
        queue: bool = False,
        sample: Count | None = None,
    ) -> results.ExportSummary:
        """Write the sample's open questions as an .xlsx or .csv sheet for people to fill in."""
        exported = export_sheet(
            self._workspace(),
            Path(path),
            annotator=annotator,
            twice=twice,
            adjudicate=adjudicate,
            limit=limit,
            queue=queue,
            sample=sample,
        )
        return results.ExportSummary._from(exported)

    @python_call
    def import_labels(
        self,
        labels: pd.DataFrame | PathLike,
        *,
        annotator: str | None = None,
        skip_unknown: bool = False,
        queue: bool | None = None,
        fields: Mapping[str, str] | None = None,
        human: Mapping[str, OneOrMore[str]] | None = None,
        words: Mapping[str | int, str | int] | None = None,
        from_traces: bool = False,
        format: str | None = None,
        blind: bool = False,
        random_sample: bool = False,
    ) -> results.ImportSummary:
        """Store labels from a DataFrame, a table, saved labels or a Label Studio export. One bad row stores none.

        A table has the columns trace_id, judge, score and annotator. `annotator` names who labelled the rows that
        name nobody. `skip_unknown` skips and counts the labels of traces that were not swept.

        For a table of your own, `fields` gives other names, as in {"trace_id": "run"}; `human` gives each judge's
        column of answers; and `words` what those mean, as in {"Successful": "pass"}. With `from_traces`, the file is
        a log, and each column is a path in the record of a run. `blind` says that no verdict prompted the labels,
        though some have been shown.

        `labels` may also be a platform's address, such as "phoenix://support". Its labels enter figures only with
        `random_sample`, which says that people labelled every run or a random sample.
        """
        source = labels if isinstance(labels, pd.DataFrame | str) else Path(labels)
        layout = Layout(
            fields=fields or {},
            questions=tuple((judge, column) for judge, own in (human or {}).items() for column in several(own)),
            words={str(word): str(score) for word, score in (words or {}).items()},
        )
        imported = import_labels(
            self._workspace(),
            source,
            annotator=annotator,
            skip_unknown=skip_unknown,
            from_queue=queue,
            layout=layout,
            from_traces=from_traces,
            format=format,
            blind=blind,
            random_sample=random_sample,
        )
        return results.ImportSummary._from(imported)

    @python_call
    def save_labels(self, path: PathLike, *, replace: bool = False) -> results.SaveSummary:
        """Write all labels and their samples to a file that holds no trace text. `import_labels` reads it back."""
        return results.SaveSummary._from(save_labels(self._workspace(), Path(path), replace_file=replace))

    @python_call
    def set_label(
        self,
        trace_id: str,
        *,
        annotator: str,
        judge: JudgeOrName | None = None,
        score: bool | int | str | None = None,
        withdraw: bool = False,
        wrong_calls: OneOrMore[int] = (),
        wrong_steps: OneOrMore[int] = (),
        decisive_step: int | None = None,
        comment: str = "",
        ruling: bool = False,
        blind: bool = False,
    ) -> results.Correction:
        """Correct, withdraw or add one person's label. The old one stays on record.

        Trust is decided on blind labels, and this is one only if you say `blind`, or the judge has not scored the run.
        """
        corrected = set_label(
            self._workspace(),
            trace_id,
            annotator=annotator,
            judge=names_of(judge)[0] if judge else None,
            score=None if score is None else str(score),
            withdraw=withdraw,
            wrong_calls=" ".join(map(str, several(wrong_calls))),
            wrong_steps=" ".join(map(str, several(wrong_steps))),
            decisive_step=decisive_step,
            comment=comment,
            ruling=ruling,
            blind=blind,
        )
        return results.Correction._from(corrected)

    @python_call
    def labels(self) -> pd.DataFrame:
        """The stored labels of traces, with a row for each trace, judge and annotator."""
        with open_store_if_any(self._workspace().store_path) as store:
            return label_frame(store)

    @python_call
    def label_status(self) -> results.LabellingProgress:
        """How far labelling has come, how well annotators agree, and how many labels are still needed."""
        return results.LabellingProgress._from(label_status(self._workspace()))
