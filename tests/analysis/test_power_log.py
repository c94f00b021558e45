"""A site's log in its many spellings, against the integral of a known curve."""

import os
import pty
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from synthetic import PAUSE_S, START

from hpinfer_report import (
    AmbiguityError,
    InputError,
    LogFormat,
    energy,
    export,
    join_power_log,
    rank,
    read_power_log,
)

BERLIN, NEW_YORK = ZoneInfo("Europe/Berlin"), ZoneInfo("America/New_York")
TIMES_S = range(-27, 6 * (600 + PAUSE_S), 10)


def watts(seconds):
    return 3000 + seconds / 2


def joules(start_s, end_s):
    return 3000 * (end_s - start_s) + (end_s**2 - start_s**2) / 4


EXPECTED_J = [joules(start_s, start_s + 600) for start_s in range(0, 6 * (600 + PAUSE_S), 600 + PAUSE_S)]


def comma(number):
    return f"{number:,.4f}".translate(str.maketrans(".,", ",."))


@pytest.fixture
def log(tmp_path):
    """`line` makes a row from a moment, the watts then, and the joules so far."""

    def write(heading, line, times_s=TIMES_S, encoding="utf-8"):
        rows = [line(START + timedelta(seconds=own), watts(own), joules(-100, own)) for own in times_s]
        file = tmp_path / "log.csv"
        file.write_text("\n".join([heading, *rows, ""]), encoding=encoding)
        return file

    return write


def plain(moment, power, _):
    return f"{moment.isoformat()},{power}"


def local(moment, power, _):
    return f"{moment.astimezone(BERLIN):%Y-%m-%d %H:%M:%S},{power}"


SPELLINGS = {
    "plain": ("time,power (W)", plain, {}),
    "no heading": ("", plain, {"unit": "W"}),
    "German spreadsheet": (
        "\ufeffPDU Export;;\r\n;;\r\nDatum;Uhrzeit;Leistung [kW]\r",
        lambda t, w, _: f"{t.astimezone(BERLIN):%d.%m.%Y;%H:%M:%S};{comma(w / 1000)}\r",
        {"zone": "Europe/Berlin"},
    ),
    "thousands": ("Zeit (UTC);Watt", lambda t, w, _: f"{t:%d.%m.%y %H:%M:%S};{comma(w)}", {}),
    "American": (
        "Timestamp,Active Power",
        lambda t, w, _: f'{t.astimezone(NEW_YORK):%m/%d/%Y %I:%M:%S %p},"{w:,.1f} W"',
        {"zone": "America/New_York", "dates": "mdy"},
    ),
    "date(1) and ipmitool": (
        "",
        lambda t, w, _: f"{t:%a %b %e %H:%M:%S UTC %Y} | Pwr Consumption | {w} Watts | ok",
        {},
    ),
    "epoch": ("ts\tPowerConsumedWatts", lambda t, w, _: f"{t.timestamp() * 1000:.0f}\t{w}", {}),
    "a column for each PDU": (
        "time,PDU A (W),PDU B (W),Voltage (V),Peak (W)",
        lambda t, w, _: f"{t.isoformat()},{w - 1000},1000,230,9999",
        {},
    ),
    "parts and their total": (
        "time,A (W),B (W),Total (W)",
        lambda t, w, _: f"{t.isoformat()},{w - 5},5,{w}",
        {},
    ),
    "a row for each node": (
        "time,host,watts",
        lambda t, w, _: f"{t.isoformat()},n1,{w - 1000}\n{t.isoformat()},n2,1000\n{t.isoformat()},login,70",
        {"meter": "n*"},
    ),
    "serial days": ("Date,Time (UTC),Power (K W)", lambda t, w, _: f"46056,{t:%H:%M:%S},{w / 1000}", {}),
    "a failed poll": (
        "time,Kilo Watts",
        lambda t, w, _: f"{t.isoformat()},{'#DIV/0!' if t.second == 33 else w / 1000}",
        {},
    ),
    "spaces": ("Date Time power temp", lambda t, w, _: f"{t:%Y-%m-%d %H:%M:%S}Z {w} 21", {"unit": "W"}),
    "counter": ("time,Energy (kWh)", lambda t, _, j: f"{t.isoformat()},{j / 3.6e6:.7f}", {}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_energy(made_up, log, spelling):
    heading, line, stated = SPELLINGS[spelling]
    (table,) = energy(made_up(), read_power_log(log(heading, line), LogFormat(**stated))).tables
    assert table.column("energy_j") == pytest.approx(EXPECTED_J, rel=1e-6)


def test_the_order_of_the_rows_does_not_matter(made_up, log):
    file = log("time,W", plain, [*reversed(TIMES_S), *TIMES_S[:50]])
    assert energy(made_up(), read_power_log(file)).tables[0].column("energy_j") == pytest.approx(EXPECTED_J)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("time,W\n2026-02-03 12:00:00,450", "zone"),
        ("time,W\n2026-02-03 12:00:00 CST,450", "zone"),
        ("time,W\n02/03/2026 12:00:00Z,450", "dates"),
        ("time;W\n2026-02-03T12:00:00Z;1.234", "decimal"),
        ("time,power\n2026-02-03T12:00:00Z,450", "unit"),
        ("time,input (W),output (W)\n2026-02-03T12:00:00Z,450,400", "column"),
    ],
)
def test_it_does_not_guess(tmp_path, text, option):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(AmbiguityError, match=f"give --power-{option} "):
        read_power_log(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "found no lines"),
        (
            "time,W\n2026-02-03T12:00:00Z,450\n2026-02-03T12:00:10Z,451\n2026-02-30T12:00:20Z,452",
            ":4: .* is no date",
        ),
        ("time,W\n2026-02-03T12:00:00Z,450\n2026-02-03T12:00:10Z,4,5", ":3: there are 3 cells for 2 columns"),
        ("time,W\n2026-02-03T12:00:00Z,450\n2026-02-03T12:00:00Z,900", "different readings for one time"),
        ("time,W\n2026-03-29 02:30:00,450", "skipped 2026-03-29 02:30"),
    ],
)
def test_a_broken_log_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_power_log(tmp_path / "log.csv", LogFormat(zone="Europe/Berlin"))


def test_another_encoding_is_named_by_an_option(log):
    file = log("time,W", plain, encoding="utf-16")
    with pytest.raises(InputError, match="--power-encoding"):
        read_power_log(file)
    assert read_power_log(file, LogFormat(encoding="utf-16")).meters[0].values[0] == watts(TIMES_S[0])


def test_the_hour_that_comes_twice_is_told_by_the_order(log):
    change_s = (datetime(2026, 10, 25, 1, tzinfo=UTC) - START).total_seconds()
    times_s = [change_s + 600 * step for step in range(-9, 9)]
    (meter,) = read_power_log(log("time,W", local, times_s), LogFormat(zone="Europe/Berlin")).meters
    assert list(meter.times_s - START.timestamp()) == times_s


def test_at_a_terminal_it_asks_for_the_zone(made_up, log, report):
    arguments = ["energy", made_up(), "--power-log", log("time,W", local), "--format", "json"]
    assert report(*arguments).status == 2
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Europe/Berlin\n")
    command = [sys.executable, "-m", "hpinfer_report", *arguments]
    out = subprocess.check_output(command, stdin=terminal, stderr=terminal, text=True, timeout=60)
    os.close(terminal)
    assert b"no time zone" in os.read(keyboard, 4096)
    os.close(keyboard)
    assert out == report(*arguments, "--power-zone", "+01:00").out


def test_a_gap_is_reported_and_costs_only_its_test(made_up, log, report):
    file = log("time,W", plain, [own for own in TIMES_S if not 700 < own < 810])
    rows = energy(made_up(), read_power_log(file)).tables[0].rows
    assert [row["energy_j"] for row in rows] == pytest.approx([EXPECTED_J[0], None, *EXPECTED_J[2:]])
    assert rows[1]["coverage_percent"] == pytest.approx(80)
    answer = report("rank", made_up(), "--by", "energy", "--power-log", file)
    assert "site-log" not in answer.out
    assert (
        "test 2 has no energy from the log: a gap in 'W' from 12:11:33 to 12:13:33 (120 s)"
        in answer.messages[-1]
    )


def test_a_counter_that_was_reset_gives_no_figure(made_up, log):
    file = log("time,J", lambda t, _, j: f"{t.isoformat()},{j % 1e7}")
    (table,) = energy(made_up(), read_power_log(file)).tables
    assert table.column("energy_j") == pytest.approx([*EXPECTED_J[:4], None, EXPECTED_J[5]])
    assert "went backwards" in table.rows[4]["remark"]


def test_a_wrong_zone_and_a_shared_log_are_pointed_out(made_up, log):
    elsewhere = read_power_log(log("time,W", local), LogFormat(zone="-08:00"))
    assert "Is its time zone right?" in energy(made_up(), elsewhere).tables[0].notes[-1]
    (note,) = energy([made_up(), made_up("other")], read_power_log(log("time,W", plain))).notes
    assert "ran at the same time" in note


def test_the_log_is_a_scope_of_its_own(made_up, log):
    before = made_up().read_bytes()
    joined = join_power_log(made_up(), read_power_log(log("time,W", lambda t, *_: f"{t.isoformat()},4000")))
    boards, site = rank(joined, by="energy").tables
    assert site.title.endswith("(site-log)")
    assert site.rows[0]["efficiency_gflop_per_j"] == pytest.approx(
        boards.rows[0]["efficiency_gflop_per_j"] / 2
    )
    assert export(joined).column("energy_site_log_j") == pytest.approx([600 * 4000] * 6)
    assert made_up().read_bytes() == before


def test_a_real_runs_window(seed, shown, tmp_path):
    tests = shown(seed)["tests"]
    windows = [
        [datetime.fromisoformat(test[name]).timestamp() for name in ("start_utc", "end_utc")]
        for test in tests
    ]
    moments = [
        windows[0][0] - 1 + step / 20 for step in range(int(20 * (windows[-1][1] - windows[0][0] + 2)))
    ]
    (tmp_path / "log.csv").write_text("".join(f"{moment:.3f},100 W\n" for moment in moments))
    (table,) = energy(seed, read_power_log(tmp_path / "log.csv")).tables
    assert table.column("energy_j") == pytest.approx([100 * (end - start) for start, end in windows])


def each_gpu(row, gpus=8, lag_s=0.0):
    """`row` makes one GPU's line from its moment and its number. Each GPU draws 300 W."""
    return lambda t, *_: "\n".join(row(t + timedelta(seconds=gpu * lag_s), gpu) for gpu in range(gpus))


def smi_time(moment):
    return f"{moment:%Y/%m/%d %H:%M:%S.%f}"[:-3]


# Each with the columns that name its meters.
GPU_TOOLS = {
    "nvidia-smi, one time for all": (
        "timestamp, index, power.draw [W], temperature.gpu, utilization.gpu [%]",
        each_gpu(lambda t, gpu: f"{smi_time(t)}, {gpu}, 300.00 W, 61, 97 %"),
        "index",
    ),
    "nvidia-smi, a time for each": (
        "timestamp, name, pci.bus_id, power.draw [W], power.limit [W]",
        each_gpu(
            lambda t, gpu: f"{smi_time(t)}, NVIDIA H100, 00000000:{gpu}B:00.0, 300.00, 700.00", lag_s=0.002
        ),
        "pci.bus_id",
    ),
    "nvidia-smi on two hosts": (
        "timestamp, host, index, power.draw [W]",
        each_gpu(lambda t, gpu: f"{smi_time(t)}, n{gpu // 4}, {gpu % 4}, 300.00 W"),
        "host,index",
    ),
    "nvidia-smi dmon": (
        "#Date       Time        gpu    pwr  gtemp\n#YYYYMMDD   HH:MM:SS    Idx      W      C",
        each_gpu(lambda t, gpu: f" {t:%Y%m%d   %H:%M:%S}      {gpu}    300     61"),
        "gpu*",
    ),
    "amd-smi": (
        "timestamp,gpu,power_usage (W)",
        each_gpu(lambda t, gpu: f"{t.timestamp():.0f},{gpu},300"),
        "gpu",
    ),
    "meters read in turn": (
        "time,slot,W",
        each_gpu(lambda t, gpu: f"{smi_time(t)},{gpu},300", lag_s=1.25),
        "slot",
    ),
}


@pytest.mark.parametrize("tool", GPU_TOOLS)
def test_a_column_that_sorts_rows_into_meters_is_asked_about_and_then_used(made_up, log, tool):
    heading, lines, columns = GPU_TOOLS[tool]
    file = log(heading, lines)
    with pytest.raises(AmbiguityError, match="--power-meter-column") as asked:
        read_power_log(file, LogFormat(zone="UTC"))
    assert columns.rstrip("*") in str(asked.value)
    (table,) = energy(made_up(), read_power_log(file, LogFormat(zone="UTC", meter_column=columns))).tables
    assert table.column("mean_w") == pytest.approx([2400] * 6)


@pytest.mark.parametrize(
    ("heading", "lines", "cause"),
    [
        ("time,W", each_gpu(lambda t, _: f"{t.isoformat()},300"), "several readings for one time"),
        ("time,W", each_gpu(lambda t, gpu: f"{'' if gpu else t.isoformat()},300", gpus=2), "but no time"),
        ("time inlet temp watts", lambda t, *_: f"{t.isoformat()} 21 300", "3 cells under 4 headings"),
        ("time,PDU A (W),PDU B (W)", lambda t, *_: f"{t.isoformat()},300,", "'PDU B .W.' looks like a meter"),
        ("time,PDU A (W),PDU B", lambda t, *_: f"{t.isoformat()},300,timeout", "'PDU B' looks like a meter"),
        (
            "time,host,W",
            each_gpu(lambda t, gpu: f"{t.isoformat()},n{gpu},{9 if gpu else 'N/A'}"),
            "'n0' has no",
        ),
        (
            "time,sensor,W",
            each_gpu(lambda t, gpu: f"{t.isoformat()},n{gpu // 2} {'total' if gpu % 2 else 'psu'},9"),
            "counted twice",
        ),
    ],
)
def test_what_was_not_understood_is_refused(log, heading, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_power_log(log(heading, lines))


def test_an_empty_column_is_left_out_only_by_name(made_up, log):
    file = log("time,PDU A (W),PDU B (W)", lambda t, *_: f"{t.isoformat()},300,")
    with pytest.raises(AmbiguityError, match="has no reading"):
        read_power_log(file, LogFormat(column="PDU*"))
    assert energy(made_up(), read_power_log(file, LogFormat(column="PDU A*"))).tables[0].rows[0][
        "mean_w"
    ] == pytest.approx(300)


@pytest.mark.parametrize(("gpus", "gap_s"), [(2, None), (8, None), (8, 30)])
def test_readings_in_bursts_give_no_figure(made_up, log, gpus, gap_s):
    file = log("time,W", each_gpu(lambda t, _: f"{t.isoformat()},300", gpus, lag_s=0.002))
    (table,) = energy(made_up(), read_power_log(file, LogFormat(max_gap_s=gap_s))).tables
    assert all(row["energy_j"] is None and "in bursts" in row["remark"] for row in table.rows)


def test_a_second_meter_in_a_part_of_the_log_costs_the_run_there(made_up, log):
    file = log("time,W", plain, sorted([*TIMES_S, *TIMES_S[10:30]]))
    (table,) = energy(made_up(), read_power_log(file)).tables
    assert table.column("energy_j") == pytest.approx([None, *EXPECTED_J[1:]])
