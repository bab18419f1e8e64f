"""How to read each plot and table. A sentence that starts with a space is added to another."""

CAPTIONS = {
    "failed": " † failed a check, as said above.",
    # Comparison
    "comparison": "ELPD is the log density that a model gives to rows it has not seen, summed. "
    "A model whose bar, of two standard errors, reaches the dashed line may be as good as the "
    "best.",
    "ranking": "Higher ELPD is better, and ± is one standard error. Noise is what the model cannot "
    "explain.",
    "saved weights": " Weight is the model's share of the saved blend.",
    "own weights": " Weight is the model's share of the mixture that predicts these rows best.",
    "evidence": "The evidence is the density of all the data before any was seen. It depends on "
    "the priors far more than ELPD does. A dash marks a figure that is withheld or does not apply.",
    "unreliable": " † This figure is in doubt.",
    # Predictions
    "fit": "The blue band is doubt about the {centre}, which more rows would narrow. The orange "
    "band adds the noise, and should hold nine rows in ten.",
    "residuals": "Each dot is a training row's distance from its prediction. Blue is doubt about "
    "the {centre}; orange adds the noise, and should hold nine dots in ten.",
    "interpolated": " Between training rows, the members are interpolated.",
    "probabilities": "Each class's probability. Where no class has nearly all of it, the model is "
    "unsure.",
    "decomposition": "Where orange dominates, more rows will not help. Where blue does, they will, "
    "or another model might.",
    "bins": " Each bar is an average over training rows.",
    "log scale": " The variances are on the log scale.",
    "mixed scales": " The members share no scale for variances, so these are entropies, which can "
    "be negative.",
    "regions": "The shading is the most probable class, and the marks are training rows. Beyond "
    "the dashed line, the model is extrapolating.",
    "slice": " A row may lie in another class's region because its other inputs differ.",
    "aleatoric map": "Darker means more noise, or more overlap between classes. More rows will not "
    "reduce it.",
    "epistemic map": "Darker means that a new row here would teach more. Pale is no proof of being "
    "near the data.",
    "aleatoric rows": "Rows where classes overlap: only a new input could tell them apart. Each is "
    "predicted without itself. Entropies are in nats, and rows count from 0.",
    "epistemic rows": "Rows on which plausible fits disagree: more like them would help most.",
    # What matters
    "outcomes": "Each was predicted without having been seen. The nearer the diagonal, the better.",
    "worth": "How much worse the predictions for held-out rows get when an input is not known, "
    "with 90% intervals. Dark bars are those that matter.",
    "shared worth": " * Inputs that move together are left out together, and show the same worth.",
    "local effect": "How the prediction changes along this input, where the others stay as they "
    "really occur. Its dots average zero. The 90% band allows for having only a sample of rows.",
    "twin": " Another input moves with it, so the two can be told apart only loosely.",
    "coefficients": "The change in {} for one more unit of an input, or for a level against the "
    "baseline, with the others held still. The most influential come first.",
    "of a posterior": " The mean and the quantiles are the posterior's.",
    "shrunk": " With so few rows to a term, the prior pulls each coefficient towards zero by the "
    "share that is shown, so a lone effect's interval may miss it.",
    "of an estimate": " The estimate is by maximum likelihood, with its 90% confidence interval.",
    # New rows
    "new intervals": "Rows are in the order of their predictions.",
    "new split": "Rows are in the order of their doubt. Orange is noise, which more training rows "
    "would not reduce. Blue is what the model has yet to learn.",
    "new outside": "The model may be sure of these rows, and wrong. Rows count as in the file.",
    # Terms
    "term": "What this term adds to the prediction, against its average over the training rows.",
    "partial residuals": " Each dot is a row with the other terms taken out. A pattern about the "
    "term is a misfit.",
    "term surface": "Blue is above the average, and grey below. The dashed lines are the "
    "posterior's sd, and the dots are training rows.",
    "group lines": "Each thin line is one group's, pulled towards the average as far as its rows "
    "allow. The band is the doubt about that average. The other terms are taken out.",
    "term variances": "Each term's epistemic variance, averaged over training rows. What is shared "
    "is negative where the rows tell a sum of terms better than its parts.",
    "fixed terms": "The change in {} for one more unit of a term, with the others held still.",
    "scales": "The learnt size of the noise, of the differences between groups, and of each "
    "smooth's line and curve. A scale whose 5% quantile is near zero may not be needed.",
    # Groups
    "effects": "The sd is how far a typical level lies from the average, in {}. A row of a new "
    "level has that much more doubt.",
    "levels": "Each level's rows are in brackets. One with few rows is drawn towards zero, and has "
    "a wide interval.",
    # The parts of the epistemic part
    "nested terms": "Three nested fits split the epistemic part. Parametric is the doubt of the "
    "weights alone. The structural terms are what is added by δ, a correction to the mean, and by "
    "G, a correction to the noise's shape. Being differences between fits, they can be negative: a "
    "model that describes the data better may be surer. They measure doubt about δ and G, not "
    "their size, and shrink with more rows even if the ensemble is wrong. For that, see the bias.",
    "blend terms": "Parametric is the members' own doubt, averaged. Structural is their "
    "disagreement, so it can only be as large as the members, and their weights, allow.",
    "split": "The parts are stacked, negative ones below zero. Their sum is in black.",
    "term map": "Colour is positive, white is zero and grey is negative.",
    "terms": "The rows below epistemic add up to it. The model has seen these rows, so its doubt "
    "is less than for held-out ones.",
    "blend weights": "Each model's share of the mixture.",
    # Ensembles
    "bias": "Where a 90% interval leaves the dashed line, the plain ensemble is wrong. In the top "
    "panel, above the line means that it predicts too low.",
    "bias map": "Green is where the plain ensemble predicts too low, and grey too high.",
    "warp": "On the diagonal, the noise is Gaussian and of constant size. Steeper in the middle "
    "means less noise than that, flatter means more, and lopsided means skew. Bands are 90%.",
    "densities": "The whole prediction at three training rows. Look for skew, for more than one "
    "peak, and for a change of width.",
    "weights": "How much each member counts. Members that are nearly alike share their weight "
    "loosely, and so have wide intervals.",
    "input weights": "With no members named, the inputs stand in for them, and these are their "
    "slopes, each in its own input's units.",
    "members": "Errors are prediction less observation. The members are scored as given, which "
    "flatters any that was trained on these rows.",
    # Calibration
    "pit": "A calibrated model stays in the grey band. Down then up means that its intervals are "
    "too wide, up then down too narrow, and one arch that it is biased.",
    "jumps": " A row that stands for a stretch of values gets a random point of that stretch.",
    "rootogram": "Each bar should end within the line through its dot. A tall first bar means more "
    "zeros than the model expects, and a tall last one a heavier tail.",
    "bounds": "Rows are grouped by their predicted probability of lying at the bound. ",
    "errors": "About one row in ten should fall outside its interval, and the errors should show "
    "no pattern.",
    "coverage": "Each dot should lie in its grey box. Below it, the intervals are too narrow, and "
    "above it too wide.",
    "coverage along": "The same check within bins of an input, each named by its median or label. "
    "Faults that cancel overall show here.",
    "reliability": "A calibrated model's marks lie near the diagonal, within their bars of two "
    "standard errors. Larger marks hold more rows.",
    "accuracy": "Confidence is the mean probability of the predicted class. It should match the "
    "accuracy in every bin.",
    # Parameters
    "summary": "ArviZ's summary of the posterior, with central 90% intervals.",
    "summary of chains": " The worst r-hat comes first. † marks r-hat above 1.01 or ESS below 400.",
    "chains": "The parameters with the worst r-hat, one colour per chain. Traces, which are "
    "thinned, should overlap without drifting, and ranks should lie flat along the dashed line.",
    "energy": "The line should be about as wide as the grey shape. If it is far narrower, and "
    "E-BFMI is below 0.3, the sampler misses the tails.",
    "pareto k": "A row above the dashed line sways the fit so much that LOO cannot be estimated "
    "there without a refit.",
    "prior": "Each grey curve is a data set imagined from the priors alone. They should surround "
    "the real one, and may be much wider.",
    "prior classes": "Each dot is a class's share of a data set imagined from the priors alone. "
    "They should surround the real share.",
    "sensitivity": "How far the posterior moves when the prior or the likelihood is raised to a "
    "power near 1. A dot beyond the grey strip means that the prior matters for that parameter.",
    "occam": "The likelihood can only rise with the degree. The evidence charges for terms that "
    "the data do not need, and its peak, which is shaded, is the degree to choose.",
    "degrees": "Log scores, for which higher is better, except AIC, for which lower is.",
    "peak": "The log likelihood over two weights, with all others at their best. A sharper peak "
    "holds more Fisher information, and gives a smaller ellipse.",
    "estimate": "Each weight, with its standard error and 95% confidence interval.",
}


def caption(name: str, **additions: object) -> str:
    """A caption, and then each of the `additions` whose value is true."""
    added = [CAPTIONS[key.replace("_", " ")] for key, applies in additions.items() if applies]
    return "".join([CAPTIONS[name], *added])
