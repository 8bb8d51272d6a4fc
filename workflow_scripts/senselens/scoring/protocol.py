SCORING_PROTOCOL = 3


def protocols_of(records):
    return [str(SCORING_PROTOCOL)] * len(records)
