# The emulator in place of CAMB, under Cobaya's own likelihoods, with w0 and wa free and three equal masses.
#   cobaya-install emulator_with_cobaya_likelihoods.yaml --packages-path packages
#   cobaya-run emulator_with_cobaya_likelihoods.yaml --packages-path packages

theory:
  nuodds.cobaya.Emulator:

likelihood:
  planck_2018_lowl.TT:
  planck_2018_lowl.EE:
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lensing.native:
  bao.desi_dr2:
  sn.union3:

params:
  mnu: [0, 5, 0.06, 0.02, 0.03]
  w: [-3, 1, -0.7, 0.02, 0.02]
  wa: [-3, 2, -1.0, 0.05, 0.05]
  ombh2: [0.005, 0.1, 0.0224, 0.0001, 0.0001]
  omch2: [0.001, 0.99, 0.1195, 0.0005, 0.0004]
  theta_MC_100: [0.5, 10, 1.041, 0.0003, 0.0002]
  tau: [0.01, 0.8, 0.055, 0.003, 0.002]
  logA: [1.61, 3.91, 3.045, 0.005, 0.003]
  ns: [0.8, 1.2, 0.966, 0.003, 0.002]
  H0:
  omegam:
  sigma8:
  rdrag:

sampler:
  mcmc:
    Rminus1_stop: 0.02

output: chains/w0wa
