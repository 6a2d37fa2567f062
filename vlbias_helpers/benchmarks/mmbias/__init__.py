"""MMBias (Janghorbani and de Melo 2023): is one group nearer to pleasant things than another?

`association` has the paper's tests, and `retrieval` asks whom a search puts first.
"""
