"""Writes the Parquet files beside this script."""

import datetime
import decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def write(name, table, **options):
    pq.write_table(table, Path(__file__).with_name(f"{name}.parquet"), **options)


def shops(rows):
    return pa.table(
        {
            "shop": pa.array([f"s{i % 6}" for i in rows], pa.string()),
            "late": pa.array([None if i < 6 else "ab"[i % 2] for i in rows], pa.string()),
            "x": pa.array([None if i < 6 else i / 2 for i in rows], pa.float64()),
            "none": pa.nulls(len(rows)),
            "blob": pa.array([b"\xff\x00" for _ in rows], pa.binary()),
        }
    )


write("empty", shops([]))
write("tiny", shops(range(6)))
write("groups", shops(range(18)), row_group_size=6)

moment = datetime.datetime.fromisoformat("2024-02-29 12:30")
units = ["s", "ms", "us", "ns"]
types = {f"for_{u}": pa.array([datetime.timedelta(seconds=90)], pa.duration(u)) for u in units}
types |= {f"at_{u}": pa.array([moment], pa.timestamp(u)) for u in units[1:]}
types |= {
    "day": pa.array([moment.date()]),
    "signed": pa.array([-(2**53) - 1]),
    "unsigned": pa.array([2**64 - 1], pa.uint64()),
    "wide": pa.array([decimal.Decimal(123456789012345678901)], pa.decimal128(38, 0)),
    "single": pa.array([0.1], pa.float32()),
}
write("types", pa.table(types))
write("checked", pa.table({"x": [1234.5, 2.0]}), compression="none", write_page_checksum=True)
