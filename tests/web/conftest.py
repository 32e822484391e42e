import pytest
from browser import Browser, viewer, why_unavailable
from late_rank_trace import write_job
from viewer_page import html


@pytest.fixture(scope="session")
def late_job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("web") / "job")


@pytest.fixture(scope="session")
def served(late_job):
    with viewer(late_job, cache=late_job.parent / "cache") as address:
        yield address


@pytest.fixture(scope="session")
def saved(late_job):
    return html(late_job, late_job.parent)


@pytest.fixture(params=["saved", "served"])
def address(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    started = Browser(tmp_path_factory.mktemp("downloads"))
    yield started
    started.quit()


@pytest.fixture
def browser(chromium):
    """Fails a test whose page logged an error, or asked for anything but itself and its server."""
    yield chromium
    chromium.leave()
    chromium.resize(1400, 900)
    errors, requests = chromium.console_errors(), chromium.requests()
    assert errors == []
    assert requests and [url for url in requests if not url.startswith(chromium.home)] == []
