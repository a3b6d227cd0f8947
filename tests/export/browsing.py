"""Reads a page in the browser."""


def cells(page, rows):
    return [row.locator("td, th").all_inner_texts() for row in page.locator(rows).all()]
