"""One small harvest of known values, and the files that monitors and programs would make of it."""

import struct

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely

LB, FT, ACRE_HA = 0.45359237, 0.3048, 0.40468564224
PLAIN_HEADER = (
    "time,lon,lat,yield_kg_ha,flow_kg_s,speed_m_s,width_m,header_down,"
    "moisture_pct,machine,field,crop"
)


def harvest(rows=300, lon=-4.7, lat=41.6, mean_kg_ha=6000.0, width_m=9.0):
    """Passes of 100 records at 1 Hz. `kg_ha` is the wet yield."""
    random = np.random.default_rng(1)
    speed = 1.7 + 0.2 * np.sin(np.arange(rows) / 9)
    passes = np.arange(rows) // 100
    north_m = np.cumsum(speed * np.where(passes % 2, -1, 1))
    kg_ha = mean_kg_ha * random.uniform(0.8, 1.2, rows)
    return pd.DataFrame(
        {
            "time_s": 1_721_296_800.0 + np.arange(rows),
            "lon": lon + passes * width_m / (111_320 * np.cos(np.radians(lat))),
            "lat": lat + north_m / 111_130,
            "kg_ha": kg_ha,
            "flow": kg_ha * speed * width_m / 10_000,
            "speed": speed,
            "width": width_m,
            "moisture": random.uniform(14, 20, rows).round(1),
        }
    )


def plain_lines(rows=300):
    return [
        f"{np.datetime64(int(r.time_s), 's')}Z,{r.lon:.8f},{r.lat:.8f},{r.kg_ha:.1f},{r.flow:.3f},"
        f"{r.speed:.2f},9.0,1,{r.moisture},C1,North,wheat"
        for r in harvest(rows).itertuples()
    ]


def agleader_lines(rows=300, inches=True):
    return [
        f"{r.lon:.6f},{r.lat:.6f},{r.flow / LB:.2f},{r.time_s:.0f},1,{r.speed / 0.0254:.0f},"
        f'{360 if inches else 30},{r.moisture},33,1,2007,"F1: North","L1: ","Corn",7,0,896.2'
        for r in harvest(rows, -93.2, 41.5, width_m=9.144).itertuples()
    ]


def write_csv(path, columns, **how):
    pd.DataFrame(columns).to_csv(path, index=False, **how)
    return path


def write_shapes(path, shapes, columns, crs="EPSG:4326", kind="Point", **how):
    table = pd.DataFrame(columns, index=range(len(shapes)))
    arrays = [table[name].to_numpy() for name in table]
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(path, wkb, arrays, list(table), geometry_type=kind, crs=crs, **how)
    return path


def timelog_records(rows=50, satellites=False, all_fields=False):
    """Each with a yield (index 0) and a flow (1); the width (2) is logged only in the first."""
    records = []
    for n, r in enumerate(harvest(rows).itertuples()):
        data = struct.pack(
            "<IHii", 36_000_000 + 1000 * n, 16_270, round(r.lat * 1e7), round(r.lon * 1e7)
        )
        if all_fields:
            data += struct.pack("<iBHHBIH", 700_000, 4, 10, 10, 12, 0xFFFFFFFF, 0xFFFF)
        else:
            data += b"\x04\x0c" if satellites else b"\x04"
        pairs = [(0, round(r.kg_ha * 100)), (1, round(r.flow * 1e6)), (2, 9000)][: 2 if n else 3]
        records.append(data + bytes([len(pairs)]) + b"".join(struct.pack("<Bi", *p) for p in pairs))
    return records


def write_taskdata(folder, binary, satellites=False, logs=("TLG00001",)):
    folder.mkdir(exist_ok=True)
    entries = "".join(f'<TLG A="{name}"/>' for name in logs)
    (folder / "TASKDATA.XML").write_text(
        '<ISO11783_TaskData><XFR A="PFD00001" B="1"/><CTP A="CTP1" B="Winterweizen"/>'
        '<DVC A="DVC1" B="Combine" E="77"><DET A="DET1"/></DVC>'
        f'<TSK A="TSK1" B="Harvest" E="PFD1">{entries}'
        '<TIM><DLV A="005A" B="460"/><DLV A="0074" B="770"/></TIM></TSK></ISO11783_TaskData>'
    )
    (folder / "pfd00001.xml").write_text('<XFC><PFD A="PFD1" C="North" G="CTP1"/></XFC>')
    count = ' G=""' if satellites else ""
    values = "".join(f'<DLV A="{ddi}" B="" C="DET1"/>' for ddi in ("0054", "0057", "0043"))
    (folder / "TLG00001.xml").write_text(
        f'<TIM A="" D="4"><PTN{count} A="" B="" D=""/>{values}</TIM>'
    )
    (folder / "tlg00001.BIN").write_bytes(binary)
    return folder
