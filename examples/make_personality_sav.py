"""Write personality.sav, the tutorial's SPSS file, into the current folder.

It holds ten items of the first 600 rows of the bfi data, from the SAPA project (Revelle, Wilt and Rosenthal,
2010; in R's psych). The answers are unchanged, except that a gap becomes 9, which is declared missing.
"""

import pyreadstat

import semkit

items = [f"{scale}{number}" for scale in "NC" for number in range(1, 6)]
answers = {
    1: "Very inaccurate",
    2: "Moderately inaccurate",
    3: "Slightly inaccurate",
    4: "Slightly accurate",
    5: "Moderately accurate",
    6: "Very accurate",
    9: "No answer",
}
data = semkit.datasets.load("bfi").head(600)[[*items, "gender", "age"]].fillna(dict.fromkeys(items, 9))

pyreadstat.write_sav(
    data,
    "personality.sav",
    file_label="bfi: Revelle, Wilt and Rosenthal (2010), SAPA project",
    variable_value_labels=dict.fromkeys(items, answers) | {"gender": {1: "Male", 2: "Female"}},
    missing_ranges={item: [9] for item in items},
    variable_measure=dict.fromkeys(items, "ordinal") | {"gender": "nominal", "age": "scale"},
    variable_format=dict.fromkeys(data, "F2.0"),
    row_compress=True,
)
print(f"Wrote {len(data)} rows to personality.sav")
