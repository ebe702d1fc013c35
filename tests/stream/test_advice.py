"""A warning that carries its remedies."""

import json
import pickle

from yieldstream.stream.advice import Advice, Remedy

GAINS = Remedy("If the sensors differ", "gain", {"Old red": 1.05, "b": 0.95})
ADVICE = Advice("The yield steps up.", GAINS, Remedy("If not", "skip", ["machines"]))


def test_it_reads_as_a_sentence_with_the_options_to_type():
    assert ADVICE == (
        'The yield steps up. If the sensors differ, give --gain "Old red=1.05" --gain b=0.95. '
        "If not, give --skip machines."
    )
    assert Remedy("", "max_yield_kg_ha", 18_800).options == ["--max-yield", "18800"]
    assert Remedy("", "fill_gaps", True).options == ["--fill-gaps"]


def test_the_remedies_survive_a_worker_process_and_json():
    again = pickle.loads(pickle.dumps(ADVICE))
    assert (again, again.fact, again.remedies) == (ADVICE, "The yield steps up.", ADVICE.remedies)
    assert json.loads(json.dumps(again.as_json()))["remedies"][0]["value"] == GAINS.value
