"""Turns a timeline into line charts. All positions are in percent, so that they fit any screen.

`figures` chooses the charts and draws their lines, `axes` makes the horizontal axis, and `scales` the vertical one.
"""
