"""Reading and using the page, as the tests of the report do."""


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows(page, table):
    cells = "rows => rows.map(row => [row.querySelector('a'), ...row.querySelectorAll('td')]"
    found = page.locator(f"#{table} tbody tr").evaluate_all(cells + ".map(c => c.textContent))")
    return {name: rest for name, *rest in found}


def said(page, selector):
    return list(
        zip(texts(page, f"{selector} .role"), texts(page, f"{selector} .text"), strict=True)
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def click(page, selector):
    page.click(selector)
    settle(page)


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
