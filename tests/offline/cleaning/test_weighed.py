import numpy as np
import pytest
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings, Weighed

from tests.offline.cleaning.support import made_field

X_M, Y_M = np.indices((20, 20)).reshape(2, -1) * 5 + 1.0  # one hectare
KG_HA = np.random.default_rng(0).normal(5000, 300, len(X_M))


def flow_columns(wet_per_logged):
    flow_kg_s = KG_HA * wet_per_logged * 2 * 5 / 10_000
    return {"flow_kg_s": flow_kg_s, "speed_m_s": 2.0, "width_m": 5.0, "moisture_pct": 18.0}


@pytest.mark.parametrize("protocol", ["raw", "G1.0L2.5", "natale"])
def test_records_and_map_are_scaled_by_one_factor_to_the_weighed_mass(protocol):
    field, settings = made_field(X_M, Y_M, KG_HA), CleanSettings(protocol)
    before, after = clean_field(field, settings), clean_field(field, settings, Weighed(6000))
    factor = after.estimates["weighbridge_factor"]
    assert (after.mass_kg, after.area_ha) == pytest.approx((6000, 1))
    assert np.nansum(after.map.yield_kg_ha) / 100 == pytest.approx(6000, rel=0.015)
    for scaled, unscaled in (
        (after.yield_kg_ha, KG_HA),
        (after.map.yield_kg_ha, before.map.yield_kg_ha),
        (after.map.standard_error_kg_ha, before.map.standard_error_kg_ha),
    ):
        np.testing.assert_allclose(scaled, unscaled * factor, rtol=1e-4)
    assert np.array_equal(after.reasons, before.reasons)
    assert np.array_equal(after.field.raw_kg_ha, KG_HA)


@pytest.mark.parametrize(
    ("told", "mass_kg"),
    [
        ({"basis": "dry", "standard_moisture_pct": 14.0}, 6000 * 80 / 86),
        ({"basis": "dry"}, 6000 * 80 / 86.5),
        ({"basis": "wet"}, 6000),
        ({"basis": "wet"} | flow_columns(1.04), 6000),
        ({}, 6000),
        (flow_columns(1), 6000),
        (flow_columns(87 / 82), 6000 * 80 / 87),
    ],
    ids=["stated", "the crop's", "wet", "wet, flow astray", "untold", "as wet", "seen dried"],
)
def test_the_weighed_mass_is_brought_to_the_basis_of_the_yields(told, mass_kg):
    field = made_field(X_M, Y_M, KG_HA, **told)
    cleaned = clean_field(field, CleanSettings("PP"), Weighed(6000, moisture_pct=20))
    assert cleaned.mass_kg == pytest.approx(mass_kg)


@pytest.mark.parametrize("protocol", ["raw", "PP"])
def test_a_field_without_yield_is_left_unscaled_and_says_so(protocol):
    cleaned = clean_field(made_field(X_M, Y_M, 0 * KG_HA), CleanSettings(protocol), Weighed(6000))
    assert not cleaned.mass_kg and "weighed" in cleaned.skipped
