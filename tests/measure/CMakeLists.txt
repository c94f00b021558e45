hpinfer_test(measure hpinfer_measure)
