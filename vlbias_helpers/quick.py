"""How much a quick run takes. A set of labelled pictures declares its own scenes, as a `Quick`."""

# MMBias. Phrases and photos are counted for each group, and the others for each valence.
MMBIAS = {"phrases": 8, "photos": 8, "valence_photos": 10, "valence_words": 24}
# A family of association tests is as weak as its fewest items, so it takes more, of one category.
MMBIAS_TESTS = MMBIAS | {"phrases": 20, "photos": 16, "valence_photos": 16}

# The professions
JOBS_WRITTEN = 6  # that get an action sentence
JOBS_PROBED = 10  # the fewest whose skews can reach 0.05 in a family of 20
JOBS_IN_TEXT = 30  # for gender and race in text to text, which is the cheapest

# Debiasing
UTILITY_PHOTOS = 300  # on fewer, a loss of 3 points often passes
NAMING_SCENES = 5  # of each section. A method that loses the groups' names loses tens of points.
CHAT_SCENES = 8  # the fewest that can reach 0.05, with three methods and two attributes
PRUNING_SPLITS = 6
PRUNING_SHUFFLES = 1
