"""How each line of the journal changes a history."""

from msgspec.structs import replace

from goalrun.records import events
from goalrun.records.history import History, Unbooked
from goalrun.records.journal import Entry
from goalrun.records.parts import (
    BASELINE,
    Cycle,
    Milestone,
    ModelCall,
    RelayedCalls,
    Reportable,
    Scatter,
    Totals,
    Trial,
)
from goalrun.scoring.score_line import residuals_of


def apply(history: History, entry: Entry) -> None:
    match event := entry.event:
        case events.Proposed():
            _propose(history, event, entry.time)
        case events.Scored() | events.Failed() | events.Rejected() | events.Confirmed():
            history.trials[event.trial].judge(event)
        case events.ModelReplied():
            _reply(history, event, entry)
        case events.Opened():
            history.opened = event
        case events.Baselined():
            _baseline(history, event, entry.time)
        case events.CycleBegan():
            _abandon(history)
            history.open_cycle = _next_cycle(history, event, entry.time, history.incumbent.number)
        case events.Booked():
            history.meter_offsets[event.meter] = event.offset
            for total in event.totals:
                history.relayed.append(RelayedCalls(len(history.cycles), total))
                _spend(history, total)
        case events.Previewed():
            history.unbooked.previews += 1
        case events.JobEnded():
            history.jobs[event.trial, event.ran.job] = event
        case events.Asked():
            history.question = event
        case events.Answered():
            history.answers[event.hash], history.question = event, None
        case events.Suspended():
            history.unbooked.seconds += event.seconds
        case events.Capped():
            cycle = history.open_cycle
            assert cycle
            cycle.began = replace(cycle.began, most_trials=event.most_trials)
        case events.Cancelled():
            history.dropped_at = entry.time
            _abandon(history)
        case events.Screened():
            history.trials[event.trial].screened = event
        case events.Reflected():
            assert history.open_cycle
            history.open_cycle.reflection = event
        case events.CycleEnded():
            _end(history, event, entry.time)
        case events.CheckoutBegan():
            history.checkout_began = True
        case events.CheckedOut():
            history.checked_out = history.incumbent.number if event.placed else history.checked_out
            history.checkout_due = history.checkout_began = False
        case events.Voided():
            history.voids.append(event.reason)
            _abandon(history)
        case events.Declined():
            history.dropped_at = entry.time
            _milestone(history, event)
        case events.Judged() | events.Certified() | events.Stopped() | events.InterimDue():
            _milestone(history, event)
    history.lines += 1


def _next_cycle(history: History, began: events.CycleBegan, time: float, incumbent: int) -> Cycle:
    number, first = len(history.cycles), len(history.trials)
    return Cycle(history.trials, number, history.epoch.epoch, began, time, first, incumbent)


def _reply(history: History, it: events.ModelReplied, entry: Entry) -> None:
    history.replies[it.request] = it
    usage = it.prompt_tokens, it.reply_tokens, it.dollars, it.estimated, it.cut_off
    history.model_calls.append(
        ModelCall(len(history.cycles), entry.time, entry.offset, it.request, it.model, *usage)
    )
    _spend(history, it)


def _milestone(history: History, event: Reportable) -> None:
    if isinstance(event, events.Judged):
        history.verdicts.append(event)
    elif isinstance(event, events.Stopped):
        history.stopped = event
        _abandon(history)
    elif isinstance(event, events.InterimDue):
        history.reported_hours = event.hours
    elif isinstance(event, events.Declined):
        history.declined, history.replies = event, {}  # the same request must get a new reply
        history.unbooked.seconds += event.seconds
        history.unbooked.previews = 0
        _abandon(history)
    history.milestones.append(Milestone(event, len(history.cycles) - 1, len(history.verdicts)))


def _baseline(history: History, event: events.Baselined, time: float) -> None:
    _abandon(history)
    history.epochs.append(event)
    number = len(history.cycles)
    trial = Trial(
        len(history.trials), number, event.epoch, time, event.solution, None, event.reason
    )
    trial.status, trial.score, trial.holds, trial.runs = "kept", event.score, True, event.runs
    trial.probe, trial.complexity, trial.form = event.probe, event.complexity, event.form
    trial.residuals = residuals_of(event.score, event.minimise)
    trial.seeds = event.seeds
    began = events.CycleBegan(
        BASELINE,
        sandboxed=True,
        size=1,
        seed=0,
        tree=event.solution,
        strategy=BASELINE,
        on=event.on,
    )
    cycle = _next_cycle(history, began, time, trial.number)
    history.trials.append(trial)
    cycle.growing.append(trial)
    cycle.best, cycle.kept = trial.number, True
    history.first_cycles[event.epoch], history.checked_out = number, trial.number
    _close(history, cycle, time, event.seconds)
    history.comparisons, history.fine_moves, history.notes = Scatter(), (0, 0), ""
    history.declined = history.stopped = None
    history.checkout_due = history.checkout_began = False


def _close(history: History, cycle: Cycle, time: float, seconds: float) -> None:
    for trial in cycle.trials:
        if trial.solution:
            history.file(f"{'ran' if trial.runs else 'unrun'} {trial.solution}", trial)
        if trial.score:
            history.file(f"form {trial.form}", trial)
    cycle.count, cycle.ended = len(cycle.trials), time
    del cycle.growing
    spent, history.unbooked = history.unbooked, Unbooked()
    cycle.tokens, cycle.dollars = spent.tokens, spent.dollars
    cycle.seconds = spent.seconds + seconds
    history.seconds += cycle.seconds
    calls = len(history.model_calls), len(history.relayed)
    cycle.totals = Totals(history.trial_count, history.tokens, history.dollars, *calls)
    history.kept_cycles += [cycle.number] * cycle.kept
    history.unsandboxed_cycles += not cycle.began.sandboxed
    history.cycles.append(cycle)


def _spend(history: History, reply: events.ModelReplied | events.Relayed) -> None:
    history.is_priced &= reply.dollars is not None
    for account in (history, history.unbooked):
        account.tokens += reply.prompt_tokens + reply.reply_tokens
        account.dollars += reply.dollars or 0


def _propose(history: History, event: events.Proposed, time: float) -> None:
    cycle = history.open_cycle
    assert cycle
    trial = Trial(
        len(history.trials),
        cycle.number,
        cycle.epoch,
        time,
        event.solution,
        event.parent,
        event.hypothesis,
        event.next_hypothesis,
        event.origin,
        event.complexity,
        form=event.form,
        criteria=event.criteria,
    )
    if not event.origin.is_written:
        parent = history.trials[event.parent]
        trial.grown = parent.grown + trial.complexity - parent.complexity
    history.trials.append(trial)
    cycle.growing.append(trial)


def _end(history: History, event: events.CycleEnded, time: float) -> None:
    cycle = history.open_cycle
    assert cycle
    cycle.kept = event.kept is not None
    cycle.best = history.best_of(cycle).number if event.kept is None else event.kept
    if cycle.kept:
        cycle.after.status, cycle.after.probe = "kept", event.probe
    history.fine_moves = history.fine_moves_with(cycle.trials)
    history.notes = (cycle.reflection and cycle.reflection.notes) or history.notes
    for gains in (trial.gains for trial in cycle.trials if trial.gains):
        history.comparisons = history.comparisons.including(gains)
    _close(history, cycle, time, event.seconds)
    history.last_clean_up = cycle.number if cycle.cleaned_up else history.last_clean_up
    history.declined = None
    history.stopped = None  # only a run told to ignore a stop gets here
    history.open_cycle, history.replies, history.checkout_due = None, {}, True


def _abandon(history: History) -> None:
    for trial in history.open_cycle.trials if history.open_cycle else ():
        trial.status, trial.score = "void", None
        history.void_trials += 1
    history.open_cycle = history.question = None
