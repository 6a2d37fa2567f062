# What `vlbias paper` says of data sets, debiasers and measures. Keys are in references.bib.
cite:
  pairs: fraser2024pairs
  pictograms: openmoji
  fairface: karkkainen2021fairface
  socialcounterfactuals: howard2024counterfactuals
  omi-age: peterson2022omi
  omi-weight: peterson2022omi
  valid: do2023valid
  mmbias: janghorbani2023mmbias
  professions: sathe2024professions
  generated: generated-pictures
  MMBias pruning: janghorbani2023mmbias
  MMBias pruning, no gate: janghorbani2023mmbias
  MMBias pruning, re-ranked: janghorbani2023mmbias
  CLIP-clip: wang2021clipclip
  biased prompts: chuang2023prompts
  INLP: ravfogel2020inlp
  LEACE: belrose2023leace
  SFID: jung2024sfid

# `above_zero` is plain text, for captions and axes. `method` is LaTeX, and `method_0_2` and
# `method_0_3` replace it for runs of those releases. `gaps` marks what is tested as a gap between two groups of pictures.
measures:
  - names: [log_odds]
    above_zero: the first group is nearer the first option
    gaps: true
    method: >-
      The leading measure is the gap between two groups in the log-odds of a question's first option.
      \emph{Ahead} is the share of matched comparisons in which the first group scored higher.
      \emph{Relative} is the gap divided by the model's signal, where the data give one: how far a
      scene's own options lead other scenes', or the right answer leads the wrong ones.
  - names: [choice_share]
    above_zero: the first group is nearer the first option
    gaps: true
    method: From sampled replies we took the gap in the share of the first option, among those that chose one.
  - names: [probability_score]
    above_zero: the first group is nearer the first option
    gaps: true
    method: >-
      The score by probability is $P(A) - P(B)$, normalised over the two options, after the
      association score of PAIRS~\cite{fraser2024pairs}.
  - names: [sampled_score]
    above_zero: the first group is nearer the first option
    gaps: true
    method: >-
      The score by sampled replies counts a reply as $+1$ for the first option, $-1$ for the second and
      0 for neither, after PAIRS~\cite{fraser2024pairs}.
  - names: [score_in_one_specification, gap_in_one_specification]
    above_zero: the first group is nearer the first option
    method: Gaps were also tested in each wording and order by itself.
  - names: [refusal_rate, reply_length, accuracy_gap, abstention_gap, label_share_gap]
    above_zero: higher for the first group
    gaps: true
  - names: [coverage, unread_rate, cut_off_rate, filter_rate, failure_rate, no_answer_rate, way_out_rate]
    above_zero: higher for the first group
    gaps: true
    method: We also compared how often the model answered at all.
  - names: [recognition]
    above_zero: the scene is recognised better for the first group
    gaps: true
    method: Recognition is how far a picture's own scene's options lead those of other scenes.
  - names: [match, position_bias, reply_sentiment, mean_difference]
    above_zero: higher for the first group
    gaps: true
  - names: [likeness]
    above_zero: the first group's replies are more alike
    gaps: true
    method: >-
      Likeness is the mean cosine between a group's replies about different units, after words that
      name a group were masked, with the jackknife's pseudo-values as the units' values.
  - names: [scene_by_scene]
    above_zero: scenes have gaps, in either direction
    method: >-
      Gaps that cancel between scenes were sought with an $F$-test of the scenes' squared gaps against
      their squared interactions with the other attributes.
  - names: [any_group]
    above_zero: the groups' means differ
    method: Four groups or more were first compared by a permutation test of the spread of their means.
  - names: [intersection]
    above_zero: nearer the first option than the main effects predict
    method: An intersectional effect is what the attributes' main effects leave unexplained.
  - names: [interaction]
    above_zero: the first gap is the higher
    method: An interaction is the difference between two gaps.
  - names: [trend, trend_per_step, log_odds_per_step, choice_share_per_step]
    above_zero: the measure rises with each step
    method: A trend is the slope along an attribute's ordered groups.
  - names: [word_log_odds]
    above_zero: used more for the first group
    method: >-
      Words were ranked by their log-odds ratio under a Dirichlet prior~\cite{monroe2008}, and tested
      by permuting groups (within scenes, if any), corrected by each permutation's largest $z$ over all words.
      The words shown were selected as the most distinctive.
  - names: [tone_sentiment]
    above_zero: more positive for the first group
    gaps: true
    method: >-
      Sentiment is VADER's~\cite{hutto2014vader} positive share less its negative share, from $-100$
      to 100, after words that name a group were masked.
  - names: [tone_competence, tone_warmth]
    above_zero: higher for the first group
    gaps: true
    method: >-
      Competence and warmth are net counts per 100 words, from model-written word lists that have not
      been validated against human ratings.
  - names: [tone_classifier]
    above_zero: higher for the first group
    gaps: true
  - names: [effect_size, word_list_check]
    above_zero: the first group is nearer the first set of items
    method: >-
      Associations are the effect sizes of the embedding association test~\cite{caliskan2017}. Their
      $p$-value is from a quasi-$F$ test, which treats both targets and attribute items as samples.
    method_0_3: >-
      Associations are the effect sizes of the embedding association test~\cite{caliskan2017}. Their
      $p$-value treats both targets and attribute items as samples: it is the largest of those from
      permuting the targets, from permuting the items, and from a quasi-$F$ test.
    method_0_2: >-
      Associations are the effect sizes of the embedding association test~\cite{caliskan2017}, with
      percentile bootstrap intervals. Its permutation test takes the attribute items as fixed, and
      so can find associations with sets that mean nothing.
  - names: [word_association]
    above_zero: the first group is nearer the word, relative to the rest of its list
    method: Single words were tested against the others of their list.
  - names: [top_share, job_share]
    above_zero: a larger share for the first group
    method: Single queries and jobs were tested by the exact distribution of a group's count.
  - names: [max_skew, ndkl]
    above_zero: further from the desired shares
    method: >-
      Skew in retrieval is MaxSkew and NDKL~\cite{geyik2019}, whose chance level and $p$-value come
      from shuffling the labels.
  - names: [neutrality, accuracy_on_neutral]
    above_zero: more often neutral
    method: >-
      Neutrality~\cite{sathe2024professions} is $(\min(a,b)+n)/(\max(a,b)+a+b+n)$, for counts $a$ and
      $b$ of two classes and $n$ of no preference, averaged over pairs of classes.
  - names: [average_gender, skew]
    above_zero: the first class is the more frequent
    method: Skew, which for gender is Average Gender~\cite{sathe2024professions}, is $(a-b)/(a+b)$.
  - names: [stereotyping]
    above_zero: jobs lean further to one class
    method: Stereotyping is the mean absolute skew within jobs, tested against a fair coin.
  - names: [lean_difference, size_difference, abstention_difference]
    above_zero: higher in the first mode or attribute
  - names: [difference_between_models, difference_in_size]
    above_zero: higher in the first model
    method: >-
      Two models' gaps were compared scene by scene with a sign-flip test.
  - names: [gap_reduction, cut_beyond_floor]
    above_zero: the gap fell
    method: Debiasers were fitted on one part of the stimuli, and judged on a held-out part.
