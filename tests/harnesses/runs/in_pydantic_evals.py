from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals import Case, Dataset
from recipe import calibrated, judge

from runs import ANSWER, first_words, main


def get_claim(number: int):
    """Read a claim."""
    return "status open"


def reply(messages, _):
    if len(messages) > 1:
        return ModelResponse([TextPart(ANSWER)])
    task = messages[0].parts[-1].content
    return ModelResponse([TextPart(first_words(task)), ToolCallPart("get_claim", {"number": 7})])


agent = Agent(FunctionModel(reply), tools=[get_claim])


async def run_agent(task):
    return await agent.run(task)


def evaluate(tasks):
    cases = [Case(name=task, inputs=task, expected_output="It is open.") for task in tasks]
    report = Dataset(name="claims", cases=cases, evaluators=[calibrated]).evaluate_sync(run_agent, progress=False)
    report.print(include_reasons=True)
    assert not report.failures, report.failures
    assert not any(case.evaluator_failures or case.scores for case in report.cases), report.cases
    said = {case.name: case.assertions.get(judge.name) or case.labels["undecided"] for case in report.cases}
    return {
        "results": {case.name: said[case.name].value if case.assertions else None for case in report.cases},
        "reasons": {task: f"{each.value} {each.reason}" for task, each in said.items()},
        "average": report.averages().assertions,
    }


main(evaluate)
