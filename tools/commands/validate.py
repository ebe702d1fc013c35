"""`yieldstream validate`"""

import sys
from pathlib import Path
from typing import Annotated

from ...offline.cleaning.settings import CleanSettings
from ...stream.inputs.read_options import ReadOptions
from ..cleaning_options import clean_settings
from ..options import Boundaries, Inputs, Jobs, Out, option, pairs, read_options, with_settings
from ..running import finish, running


@with_settings(cleaning=clean_settings, reading=read_options)
def validate(
    inputs: Inputs,
    out: Out,
    cleaning: CleanSettings,
    reading: ReadOptions,
    imagery: Annotated[
        str | None, option("DIR_OR_STAC_URL", "Sentinel-2 L2A scenes, for the models.")
    ] = None,
    bands: Annotated[
        str, option("B02,B03,...", "The bands, in order, of stacks that do not name theirs.")
    ] = "",
    season: Annotated[
        str | None, option("FIRST/LAST", "The scenes' days; by default those before the harvest.")
    ] = None,
    collection: Annotated[
        str | None, option("ID", "The STAC collection; by default sentinel-2-l2a.")
    ] = None,
    cache: Annotated[
        Path | None, option("DIR", "Where fetched pixels are kept; by default the user's cache.")
    ] = None,
    dataset: Annotated[
        list[str] | None,
        option("FIELD=NAME", "Put a field, or a pattern such as '*', in a dataset. Repeatable."),
    ] = None,
    boundaries: Boundaries = None,
    jobs: Jobs = None,
) -> None:
    """Find which cleaning suits your fields, by the published study's analyses."""
    with running() as progress:
        from ...offline.validation import run

        found = run.validate(
            inputs,
            out,
            imagery=imagery,
            bands=bands,
            season=season,
            collection=collection,
            cache=cache,
            datasets=pairs(dataset, "--dataset"),
            boundaries=boundaries,
            jobs=jobs,
            progress=progress,
            **vars(reading) | vars(cleaning),
        )
    answer = found.answer
    print(f"Use {answer.recommended}. It {answer.cost(answer.recommended)}. {answer.reason()}")
    if passed_over := answer.passed_over():
        print(passed_over)
    print(f"The study's criteria pick {answer.study_pick}. It {answer.cost(answer.study_pick)}.")
    if not_compared := answer.not_compared():
        print(not_compared)
    for message in found.notes + found.failures:
        print(f"yieldstream: {message}", file=sys.stderr)
    finish([found.report], found.failures)
