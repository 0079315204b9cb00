import math

from inspect_ai import Task, eval
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.tool import tool
from recipe import calibrated

from runs import ANSWER, first_words, main


@tool
def get_claim():
    async def execute(number: int):
        """Read a claim.

        Args:
            number: The claim's number.
        """
        return "status open"

    return execute


def reply(messages, *_):
    task = next(message.text for message in messages if message.role == "user")
    if messages[-1].role == "tool":
        output = ModelOutput.for_tool_call("mockllm", "submit", {"answer": ANSWER}, content="")
    else:
        output = ModelOutput.for_tool_call("mockllm", "get_claim", {"number": 7}, content=first_words(task))
    output.usage = ModelUsage()  # Or Inspect would download a tokenizer.
    return output


def number(value):
    return None if math.isnan(value) else value


def evaluate(tasks):
    samples = [Sample(input=task, target="It is open.") for task in tasks]
    task = Task(dataset=samples, solver=react(tools=[get_claim()]), scorer=calibrated())
    (log,) = eval(task, model=get_model("mockllm/model", custom_outputs=reply), display="none", log_dir="logs")
    assert log.status == "success", log.error
    scores = {sample.input: sample.scores["calibrated"] for sample in log.samples}
    return {
        "results": {task: number(score.value) for task, score in scores.items()},
        "reasons": {task: f"{score.reason} {score.explanation}" for task, score in scores.items()},
        "average": number(log.results.scores[0].metrics["accuracy"].value),
    }


main(evaluate)
