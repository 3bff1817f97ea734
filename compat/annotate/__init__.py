"""Works out what a sweep's results mean, beyond what each cell measured.

`finishing` adds predictions and diagnoses, which are stored with the results. The other modules
derive what the reports show: a timeline of releases, the range of each known defect, and what to
expect on each GPU.

A *sweep* runs checks on many combinations of versions, and a *cell* is the outcome of one check.
"""
