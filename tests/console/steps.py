"""What a user does, by the names that they see."""

from playwright.sync_api import expect


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("navigation").get_by_role("link", name=name)).to_have_attribute("aria-current", "page")


def enter(page, key, study, view="overview"):
    page.goto(f"/#key={key}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.goto(f"/#/{study.name}/{view}")
    expect(page.locator(f"nav [aria-current][href='#/{study.name}/{view.split('/')[0]}']")).to_be_visible()


def fill_in(within, **fields):
    for label, value in fields.items():
        within.get_by_label(label.replace("_", " ").capitalize(), exact=True).fill(value)


def clip(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def choose_files(page, *clips):
    page.locator("input[type=file]").first.set_input_files(clips)


def downloaded(page, within, name):
    with page.expect_download() as download:
        press(within, name)
    return download.value.path()
