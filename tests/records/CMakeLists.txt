hpinfer_test(records hpinfer_records)
