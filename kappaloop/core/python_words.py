"""Advice that names commands and flags, reworded for someone who works in Python."""

import json
import re

_METHODS = {
    "calibrate": "calibrate",
    "check": "check",
    "labels export": "export_labels",
    "labels import": "import_labels",
    "labels pull": "pull_labels",
    "labels push": "push_labels",
    "labels save": "save_labels",
    "labels status": "label_status",
    "report": "report",
    "sample": "sample",
    "studio --stop": "stop_studio",
    "studio": "start_studio",
    "sweep": "sweep",
}
# Flags that take no value, and whose keyword has the same name.
_SWITCHES = (
    "adjudicate allow-untrusted blind dry-run find-plans flex from-traces fused keep new new-project panel queue raw "
    "replace require-confirmed score-only skip-bad skip-unknown swap uniform withdraw"
)
# Flags that take a value, and whose keyword has the same name.
_OPTIONS = (
    "agent-version annotator baseline cheap engine false-fail-cost false-pass-cost format host human human-budget "
    "kappa-bar max-cost max-drop max-errors max-false-pass max-price max-trace-chars min-applicable min-pass-rate "
    "min-traces on-inconclusive pass-at port procedure ray-address replies requests rpm sample seed share-right "
    "size store target-kappa timeout tpm twice workers"
)
_KEYWORDS = {
    **{flag: f"{flag.replace('-', '_')}=True" for flag in _SWITCHES.split()},
    **{flag: flag.replace("-", "_") for flag in _OPTIONS.split()},
    "api-base": "api_base",
    "baseline-file": "baseline_traces",
    "calibration": "calibrations",
    "field": "fields",
    "judge": "judges",
    "judge-price": "judge_prices",
    "max": "at_most",
    "min": "at_least",
    "model": "models",
    "no-judges": "use_judges=False",
    "out": "`verdicts`",
    "price": "prices",
    "reference-file": "references",
    "score": "scores",
    "table": "audit_table",
    "word": "words",
    "wrong-calls": "wrong_calls",
}
_DICT_VALUES = {"INPUT,OUTPUT": '{"input": INPUT, "output": OUTPUT}'}
# A number, a placeholder or an example.
_VALUE = r"\d+(?:\.\d+)?\b|\S+=[A-Z,]+\b|[A-Z]{2,}\b|provider/name|ray\b"
_FLAG = rf"(?<![\w-])--([a-z]+(?:-[a-z]+)*)(?: ({_VALUE}))?"
# In a command, and not in prose, whatever follows these two flags is their value.
_NAME = r"(?:(?<=--agent-version )|(?<=--calibration ))(?:'[^'\n]*'|[^\s`]+)"
_COMMAND_FLAG = rf"--([a-z]+(?:-[a-z]+)*)(?: ({_NAME}|{_VALUE}))?"
_FILE = r"\w+\.(?:xlsx|csv)|[^-`\n][^`\n]*?(?= --calibration )"
_COMMAND = re.compile(rf"kappaloop ({'|'.join(_METHODS)})(?![\w-])(?: ({_FILE}))?((?: {_COMMAND_FLAG})*)")


def in_python_words(text: str) -> str:
    """Turn `kappaloop sample --size 40` into `project.sample(size=40)`, and a flag into its keyword.

    A command or flag that Python lacks stays as it is.
    """
    return re.sub(_FLAG, _as_keyword, _COMMAND.sub(_as_method_call, text))


def _as_method_call(command: re.Match[str]) -> str:
    name, file, flags = command.group(1, 2, 3)
    arguments = ["traces" if name == "sweep" else f'"{file}"'] if file else []
    arguments += map(_as_keyword, re.finditer(_COMMAND_FLAG, flags))
    return f"project.{_METHODS[name]}({', '.join(arguments)})"


def _as_keyword(flag: re.Match[str]) -> str:
    name, value = flag.groups()
    if name not in _KEYWORDS:
        return flag[0]
    keyword = _KEYWORDS[name]
    if value is None:
        return keyword
    if name in ("agent-version", "calibration"):
        unquoted = value.strip("'")
        return f"{keyword}={json.dumps(unquoted, ensure_ascii=False)}"
    if name == "share-right":
        return f"panel=PanelOptions({keyword}={value})"
    if "=" in value:
        key, _, example = value.rpartition("=")
        return f'{keyword}={{"{key}": {_DICT_VALUES.get(example, example)}}}'
    is_number = value[0].isdigit() or value == "NUMBER"
    return f"{keyword}={value}" if is_number else f'{keyword}="{value}"'
