"""The proposer's model calls, as MLflow traces. A solution's or a judge's never are."""

from collections.abc import Iterator
from dataclasses import dataclass

from mlflow import MlflowClient

from goalrun.campaign import Campaign
from goalrun.records.events import Relayed
from goalrun.records.history import Cycle, ModelCall
from goalrun.records.traces import prompt_of
from goalrun.text import fenced

_KEY = "goalrun.call"
# A trace costs MLflow more time and disk than several trials cost goalrun.
_MOST_IN_FULL = 8  # calls of a cycle


@dataclass(frozen=True)
class _Call:
    name: str
    usage: ModelCall | Relayed
    ended: float
    prompt: str | None
    reply: str


class Traces:
    def __init__(self, campaign: Campaign, client: MlflowClient, experiment: str) -> None:
        self._campaign, self._history = campaign, campaign.history
        self._client = client
        self._experiment = experiment

    def export(self, cycle: Cycle, run: str, may_exist: bool) -> None:
        calls = list(self._calls(cycle))
        done = set(self._keys_in(run)) if calls and may_exist else set()
        for index, call in enumerate(calls):
            if str(index) not in done:
                self._trace(call, str(index), run)

    def _keys_in(self, run: str) -> Iterator[str | None]:
        token = None
        while True:
            found = self._client.search_traces(
                locations=[self._experiment], run_id=run, include_spans=False, page_token=token
            )
            yield from (it.info.tags.get(_KEY) for it in found)
            if not (token := found.token):
                return

    def _calls(self, cycle: Cycle) -> Iterator[_Call]:
        campaign, (calls, relayed) = self._campaign, self._history.calls_in(cycle.number)
        made = {it.origin.request: it for it in cycle.trials if it.origin.request}
        if len(calls) > _MOST_IN_FULL:
            best = self._history.best_of(cycle)
            request = self._history.trials[best.origin.tunes or best.number].origin.request
            reflection = calls[-1:] if cycle.reflection else []
            calls = [it for it in calls if it.request == request or it in reflection]
        for call in calls:
            text = campaign.reply_to(call).text
            if trial := made.get(call.request):
                yield _Call(
                    f"trial {trial.number}", call, call.time, prompt_of(trial, campaign), text
                )
            else:
                yield _Call("reflection or unused reply", call, call.time, None, text)
        for total in (it.total for it in relayed if it.total.role == "agent"):
            said = "; ".join(it.hypothesis for it in cycle.proposals)
            yield _Call(f"agent, {total.calls} calls", total, cycle.ended or 0, None, said)

    def _trace(self, call: _Call, key: str, run: str) -> None:
        usage, moment = call.usage, int(call.ended * 1e9)
        tokens = {
            "input_tokens": usage.prompt_tokens,
            "output_tokens": usage.reply_tokens,
            "total_tokens": usage.prompt_tokens + usage.reply_tokens,
        }
        # The page would read them as Markdown, and load whatever image a reply names.
        prompt, said = fenced(call.prompt or "(not stored)"), fenced(call.reply)
        span = self._client.start_trace(
            call.name,
            "CHAT_MODEL",
            inputs={"messages": [{"role": "user", "content": prompt}]},
            attributes={"mlflow.llm.model": usage.model},
            tags={_KEY: key},
            experiment_id=self._experiment,
            start_time_ns=moment,
            run_id=run,
        )
        span.set_attribute("mlflow.chat.tokenUsage", tokens)
        reply = {"choices": [{"message": {"role": "assistant", "content": said}}]}
        self._client.end_trace(span.trace_id, reply, end_time_ns=moment)
        # MLflow only logs a trace that it failed to store, and the cycle would then pass for exported.
        self._client.set_trace_tag(span.trace_id, "model", usage.model)
