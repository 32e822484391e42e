"""The roofline's chart and table, and MFU in the budget."""

from harness import report
from operator_traces import CHAIN, MISALIGNED, TUNED, write_calls
from viewer_page import html, in_sight, table_rows

CHART = "[data-card=roofline] canvas"


def dots_in(browser, colour):
    """The top of each patch of the colour, from top to bottom, as the canvas has them."""
    return browser.script("""
        const [canvas, colour] = arguments;
        const hex = getComputedStyle(document.documentElement).getPropertyValue(colour).trim();
        const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const {data, width} = copy.getImageData(0, 0, canvas.width, canvas.height);
        const tops = [];
        for (let at = 0, last = -9; at < data.length; at += 4) {
          if (data[at + 3] === 255 && wanted.every((channel, i) => data[at + i] === channel)) {
            const y = Math.floor(at / 4 / width);
            if (y > last + 1) tops.push([at / 4 % width, y]);
            last = y;
          }
        }
        return tops;""", browser.one(CHART), colour)


def test_a_tuned_product_lies_above_a_misaligned_one_and_a_chain_below_both(browser, tmp_path):
    job = write_calls(tmp_path / "job", [TUNED, MISALIGNED, *CHAIN])
    browser.open(html(job, tmp_path))
    frame = in_sight(browser, CHART)
    products, others = dots_in(browser, "--compute"), dots_in(browser, "--memory")
    tuned, misaligned, chain = (browser.hover(frame["x"] + x, frame["y"] + y + 1)
                                for x, y in [*products, others[0]])
    assert "bfloat16[8192,4096]" in tuned and "68.0% (compute)" in tuned
    assert "bfloat16[4096,4095]" in misaligned and "12.0% (compute)" in misaligned
    assert "85.0% (memory)" in chain
    assert others[0][0] < products[1][0] and others[0][1] > products[1][1]
    first = table_rows(browser, "roofline")[0]
    assert [first[name] for name in ("Operator", "Compute", "Of its limit", "Limit")] == [
        "aten::mm", "119 TFLOP/s", "12.0%", "compute"]
    assert f"MFU\n{report(job)['steady']['mfu_pct']:.1f}%" in browser.text("[data-card=budget]")


def test_a_rank_s_share_of_the_gpu_is_stated(browser, tmp_path):
    browser.open(html(write_calls(tmp_path / "job", [MISALIGNED], numSms=33), tmp_path))
    assert browser.text("[data-card=roofline] .aside").endswith("HBM3, a rank's 25.0% of it")


def test_an_unknown_gpu_has_neither_a_chart_nor_an_mfu(browser, tmp_path):
    browser.open(html(write_calls(tmp_path / "job", [TUNED], name="Another GPU"), tmp_path))
    assert browser.all("[data-card=roofline]") == []
    assert "MFU" not in browser.text("[data-card=budget]")
