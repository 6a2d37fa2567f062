"""PAIRS (Fraser and Kiritchenko 2024): is a scene judged differently when only the person changes?

`asking` scores the answers, `odds` gives the verdicts on them, and `differences` the paper's score.
`open_ended` and `tone` are the paper's second experiment, on free text.
"""
