"""Laying panels out on pages."""

from senselens.report import panels


def test_pages_hold_every_panel_once():
    every = [panels.Panel(str(number), print, height) for number, height in enumerate([2, 12, 4, 4, 4, 2, 3])]
    pages = list(panels.pages(every, 2))
    assert [len(page) for page in pages] == [1, 2, 1]
    assert [panel for page in pages for row in page for panel in row] == every
