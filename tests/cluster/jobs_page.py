"""Using the Jobs page as a person does."""

from playwright.sync_api import expect

LONG = 120_000  # ms for a job to end in


def fill_in(tab, command, **fields):
    tab.click("#new")
    tab.select_option("[name=command]", command)
    for name, text in fields.items():
        field = tab.locator(f"[name='{name if name in ('input', 'output') else f'set.{name}'}']")
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(text)
        else:
            field.fill(text)


def submitted(tab):
    """Presses Submit, and gives the address of the new job."""
    tab.locator("#submitting button").click()
    expect(tab.locator("#job")).to_be_visible(timeout=20_000)
    return tab.url


def submit(tab, command, **fields):
    fill_in(tab, command, **fields)
    return submitted(tab)


def said_of(tab, field):
    return tab.locator(f"[data-name='{field}'] .said")


def ends_as(tab, state):
    expect(tab.locator("#job")).to_be_visible()
    expect(tab.locator("#cancel")).to_have_count(0, timeout=LONG)
    assert tab.inner_text("#state") == state, tab.inner_text("#job")


def opened_report(tab):
    with tab.context.expect_page() as opened:
        tab.click("#report")
    opened.value.emulate_media(reduced_motion="reduce")
    return opened.value
