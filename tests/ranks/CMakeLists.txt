hpinfer_test(ranks hpinfer_ranks)
