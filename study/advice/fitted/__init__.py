"""Fitted planning, for a log of raw columns.

In the order of the work: `sample` encodes the log, `trees` finds the splits that matter,
`screening` picks columns by them, and `features` makes a basis of those. `ridge` is the regression
on that basis, `chances` fits the behaviour policy and the endings, and `planning` is fitted Q
iteration. `model` fits all of these to one part of the log, and `learner` offers its policies to
the choice in `advice.logs`. `explaining` finds plain rules, and the columns that matter.
"""
