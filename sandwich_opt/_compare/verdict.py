"""Which solver to recommend: first by success, then by the objective, and only then by time."""

from textwrap import fill

import numpy as np
import pandas as pd
from scipy.special import stdtrit

#: The runs that share these columns were given the same work.
INSTANCE = ["label", "data", "problem", "seed"]
_AS_GOOD = 0.01  # mean excess of a whole fit's objective, over the least such mean
_DRIFT, _UNREPEATED = 1.2, 2.0  # ratios of times that prove nothing: ever, and from single runs


def recommend(frame: pd.DataFrame, accuracy: float) -> str:
    return fill(" ".join([*_sentences(frame, accuracy), *_unlike_choices(frame)]), 100)


def _unlike_choices(frame: pd.DataFrame) -> list[str]:
    """A warning, if fits of the same data chose differently for themselves."""
    unlike: dict[str, str] = {}
    for _, runs in frame.dropna(subset="choices").groupby(["data", "seed"]):
        for name, values in pd.DataFrame(list(runs["choices"])).items():
            if values.nunique() > 1:
                unlike.setdefault(str(name), " or ".join(values.dropna().unique()))
    listed = "; ".join(f"{name} ({values})" for name, values in unlike.items())
    advice = "To hold those fixed, pass one model's choices_.arguments() to all"
    return [f"The fits also differ in automatic choices: {listed}. {advice}."] if unlike else []


def _sentences(frame: pd.DataFrame, accuracy: float) -> list[str]:
    never = "a fit ended without calling its solver, so its time says nothing about solvers"
    if frame["idle"].any() and not (frame["solves"] > 0).any():
        return [f"No solver ran, so none is ranked: {never}."]
    idle = frame.groupby(INSTANCE)[["idle", "solves"]].transform("max")
    unused = idle["idle"] & ~(idle["solves"] > 0)
    said = []
    if unused.any():
        said.append(f"No solver ran in {unused.sum()} runs, which are left out: {never}.")
    frame = frame[~unused].assign(success=lambda rest: rest["success"] & ~rest["idle"])
    frame = frame[~frame["entrant"].isin(_twins(frame))]
    rates = frame.groupby("entrant", sort=False)["success"].mean()
    if not rates.any():
        return [*said, f"No run succeeded at an accuracy of {accuracy:g}, so none is ranked."]
    done = frame[frame["success"] & frame["entrant"].isin(rates.index[rates == rates.max()])]
    # A success has met its reference, if it has one, and more is not asked of it.
    over = done["excess"].where(done["reference"].isna(), 0)
    excess = over.groupby(done["entrant"], sort=False).mean().fillna(0)
    good = excess.index[excess <= excess.min() + _AS_GOOD]
    logs = np.log(done.pivot(index=INSTANCE, columns="entrant", values="time")[good])
    leader = logs.sub(logs.mean(axis=1), axis=0).mean().idxmin()
    ratios = {name: _ratio((logs[name] - logs[leader]).dropna().to_numpy()) for name in good}
    tied = [name for name, (_, clear) in ratios.items() if not clear]
    count = len(frame) // len(rates)
    if len(tied) == 1:
        said.append(f"Use {_plain(leader)}.")
    else:
        said.append(f"A tie: use {_joined(tied, 'or')}. Their times differ by less than the noise.")
    said.append(
        f"{'It' if len(tied) == 1 else 'Each'} succeeded in {round(rates.max() * count)} of "
        f"{count} runs, at an accuracy of {accuracy:g}."
    )
    grounds = {
        "Slower": [f"{_plain(n)} ({r:.2g}× the time)" for n, (r, clear) in ratios.items() if clear],
        "Worse objectives": [
            f"{_plain(n)} (by {excess[n]:.1%})" for n in excess.index if n not in good
        ],
        "Fewer successes": [f"{_plain(n)} ({r:.0%})" for n, r in rates.items() if r < rates.max()],
    }
    said += [f"{ground}: {', '.join(names)}." for ground, names in grounds.items() if names]
    if count == 1 and len(good) > 1:
        said.append(f"From single runs, only {_UNREPEATED:g}× counts as slower: ask for repeats.")
    if frame["reason"].str.contains("the step differs").any():
        said.append("The step differs between solvers, since some lack a cone: see the reasons.")
    return said


def _twins(frame: pd.DataFrame) -> pd.Index:
    """A method that calls no solver does the same work on each: all its entrants but the first."""
    entrants = frame.groupby("entrant", sort=False)[["method", "solves", "success"]].max()
    alone = entrants[entrants["success"] & (entrants["solves"] == 0)]
    return alone.index[alone["method"].duplicated()]


def _ratio(differences: np.ndarray) -> tuple[float, bool]:
    """The geometric mean of paired ratios of times, and whether it is clear of the noise."""
    count = len(differences)
    if not count:
        return np.nan, False
    mean, noise = differences.mean(), np.log(_UNREPEATED)
    if count > 1:  # half the width of the 95% interval
        interval = stdtrit(count - 1, 0.975) * differences.std(ddof=1) / count**0.5
        noise = max(interval, np.log(_DRIFT))
    return float(np.exp(mean)), bool(mean > noise or differences.min() > np.log(_UNREPEATED))


def _plain(entrant: str) -> str:
    return entrant.removesuffix(", default tol").replace(", tol ", " at tol ")


def _joined(names: list[str], word: str) -> str:
    return f"{', '.join(map(_plain, names[:-1]))} {word} {_plain(names[-1])}"
