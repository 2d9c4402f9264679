# The ordering as a sampled parameter, with Planck 2018 and DESI DR2 on the emulator. It needs no downloads.
#   cobaya-run emulator.yaml
#   nuodds chain chains/emulator

theory:
  nuodds.cobaya.Emulator:

likelihood:
  nuodds.cobaya.Ordering:
    mass_prior: flat-lightest
    oscillation: nufit-6.0-no-sk
  nuodds.cobaya.Data:
    data: [planck-2018, planck-2018-lensing, desi-dr2]

# Each list is: the flat prior's two ends, where chains start, their scatter there, and a first step.
params:
  ombh2: [0.005, 0.1, 0.0225, 0.0001, 0.0001]
  omch2: [0.001, 0.99, 0.118, 0.0005, 0.0004]
  theta_MC_100: [0.5, 10, 1.0411, 0.0003, 0.0002]
  tau: [0.01, 0.8, 0.06, 0.003, 0.002]
  logA: [1.61, 3.91, 3.05, 0.005, 0.003]
  ns: [0.8, 1.2, 0.97, 0.003, 0.002]
  H0:
  omegam:
  sigma8:

sampler:
  mcmc:
    Rminus1_stop: 0.02
    oversample_power: 0

output: chains/emulator
