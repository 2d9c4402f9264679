# The ordering as a sampled parameter, with three exact masses in CAMB and Planck's PR4 CamSpec likelihood.
# It is a job for a cluster: see ../slurm/cobaya.sbatch.
#   cobaya-install camb.yaml --packages-path packages
#   mpiexec -n 4 cobaya-run camb.yaml --packages-path packages

theory:
  nuodds.cobaya.CAMB:
    extra_args:
      lens_potential_accuracy: 1

likelihood:
  nuodds.cobaya.Ordering:
    mass_prior: hs
    oscillation: nufit-6.1-no-sk
    lab: [katrin-2025]
  planck_2018_lowl.TT:
  planck_2018_lowl.EE:
  planck_NPIPE_highl_CamSpec.TTTEEE:
  planck_2018_lensing.native:
  bao.desi_dr2:

params:
  ombh2: [0.005, 0.1, 0.0223, 0.0001, 0.0001]
  omch2: [0.001, 0.99, 0.118, 0.0005, 0.0004]
  cosmomc_theta: [0.005, 0.1, 0.01041, 0.000003, 0.000002]
  tau: [0.01, 0.8, 0.06, 0.003, 0.002]
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.05, scale: 0.005}
    proposal: 0.003
    drop: true
  As:
    value: "lambda logA: 1e-10 * np.exp(logA)"
  ns: [0.8, 1.2, 0.968, 0.003, 0.002]
  H0:
  omegam:
  sigma8:

sampler:
  mcmc:
    Rminus1_stop: 0.02
    drag: true

output: chains/camb
