hpinfer_test(job hpinfer_job)
