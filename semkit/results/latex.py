"""What LaTeX needs to print text as it is: a table for str.translate()."""

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
# pdfLaTeX has Greek only in mathematics.
_COMMANDS = {chr(ord("α") + i): name for i, name in enumerate(_GREEK.split()) if name != "-"}
_COMMANDS |= dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITALS.split(), strict=True))
ESCAPES = str.maketrans(
    {letter: f"$\\{name}$" for letter, name in _COMMANDS.items()}
    | {special: f"\\{special}" for special in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"-": "-{}", "`": r"\textasciigrave{}", "−": "$-$", "\xa0": "~"}  # Two hyphens would make a dash.
)
