"""Reaction times over ten days of short sleep (Belenky et al., 2003), as a latent curve from long data."""

import semkit

long = semkit.datasets.load("sleepstudy").melt("subject", var_name="day", value_name="reaction")
long["day"] = long["day"].str.removeprefix("d").astype(int)

waves = semkit.from_long(long, id="subject", time="day", value="reaction")
text = waves.latent_curve(residuals="equal")
print(text)

fit = semkit.growth(text, waves.data)
print(fit.summary())

figure = fit.plot_trajectories(xlabel="Day", ylabel="Reaction time (ms)")
figure.savefig("sleepstudy.png")
