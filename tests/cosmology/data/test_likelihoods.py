"""Raw likelihoods against their makers' reference values, and the reduced forms against the raw ones."""

import pickle

import numpy as np
import pytest
from cosmology.stand_ins import Distances, Spectra, block_basis, total

from nuodds.catalogue import loader
from nuodds.cosmology.data.named import REDUCIBLE
from nuodds.cosmology.data.registry import reduce_all, select
from nuodds.errors import InputError

SPECTRAL = [name for name in REDUCIBLE if name.startswith(("planck", "act"))]
TABLES = ["mgs", "eboss-dr16-elg", "eboss-dr16-lya", "boss-dr11-cmass"]


def read_spectra(path, columns):
    table = np.loadtxt(path)
    table = table[table[:, 0] <= 3000]
    spectra = np.zeros((5, 3001))
    for row, column in columns.items():
        spectra[row, table[:, 0].astype(int)] = table[:, column]
    return spectra


@pytest.fixture(scope="module")
def best_fit(public_data):
    path = public_data / "cosmology/planck_bestfit/base_plikHM_TTTEEE_lowl_lowE.minimum.theory_cl"
    return read_spectra(path, {row: row + 1 for row in range(5)})


@pytest.fixture(scope="module")
def reductions(best_fit):
    return reduce_all(block_basis(best_fit)[0])


@pytest.fixture(scope="module")
def cobaya_point():
    return Distances()


def raw_chi2(name, theory):
    return total([term for one in select([name]) for term in one.raw_terms()], theory)


def reduced_chi2(name, theory, reductions):
    return total([term for one in select([name]) for term in one.reduced_terms(reductions)], theory)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "planck-2018-highl": 582.669625,
        "planck-2018-highl-tt": 203.162461,
        "planck-2015-highl": 561.877625,
        "planck-2015-highl-tt": 204.688077,
        "planck-2015-lowl-tt": 4.503515,
    }.items(),
)
def test_planck_lite_references(public_data, name, expected):
    spectra = read_spectra(public_data / "cosmology/planck_bestfit/Dl_planck2015fit.dat", {0: 1, 1: 2, 2: 3})
    assert raw_chi2(name, Spectra(spectra.ravel())) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "planck-2018-highl": 584.307,
        "simall": 396.050,
        "sroll2": 390.048,
        "planck-2018-lensing": 8.850,
        "planck-2018-lensing-marginalised": 9.075,
        "planck-pr4-lensing": 8.657,
        "planck-pr4-lensing-marginalised": 8.503,
    }.items(),
)
def test_references_at_plancks_best_fit(best_fit, name, expected):
    assert raw_chi2(name, Spectra(best_fit.ravel(), 1.00061)) == pytest.approx(expected, abs=1e-3)


def test_log_normal_reference(public_data):
    ells = np.arange(3001)
    spectra = read_spectra(public_data / "cosmology/planck2018_lowl_lognormal/example_Cl.txt", {0: 1})
    theory = Spectra((spectra * ells * (ells + 1) / (2 * np.pi)).ravel())
    assert raw_chi2("planck-2018-lowl-tt", theory) == pytest.approx(2 * 11.6608015, abs=1e-5)


@pytest.mark.parametrize(("name", "expected"), [("act-dr6-lensing", 14.06), ("act-planck-lensing", 21.07)])
def test_act_references(public_data, name, expected):
    convergence = read_spectra(public_data / "cosmology/act_dr6_lensing/ACT_DR6_Lens_test_spec.txt", {4: 6})
    assert raw_chi2(name, Spectra(convergence.ravel() * 2 / np.pi)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("names", "expected"),
    {
        "desi-dr1": 21.37,
        "desi-dr2": 30.48,
        "boss-dr12": 5.687,
        "boss-dr12-rsd": 8.051,
        "boss-dr12-lrg": 2.95,
        "eboss-dr16-lrg": 3.29,
        "eboss-dr16-qso": 0.54,
        "boss-dr12-lrg-rsd eboss-dr16-lrg-rsd": 5.96,
        "eboss-dr16-qso-rsd": 8.78,
        "eboss-dr16-elg": 0.37,
        "eboss-dr16-lya": 1.74 + 3.24,
        "mgs": 0.927,
        "6dfgs": 0.088,
        "union3": 26.31,
        "pantheon": 40.1,
    }.items(),
)
def test_cobayas_references(public_data, cobaya_point, names, expected):
    # Cobaya's own tolerance for these is 0.1.
    chi2 = sum(raw_chi2(name, cobaya_point) for name in names.split())
    assert chi2 == pytest.approx(expected, abs=0.1)


def test_cmass_peaks_at_the_published_distances(public_data):
    (term,) = REDUCIBLE["boss-dr11-cmass"].raw_terms()
    # D_A = 1421 ± 20 Mpc and H = 96.8 ± 3.4 km/s/Mpc, for r_d = 149.28 Mpc.
    assert term.surface(np.array([[1421], [299792.458 / 96.8]]) / 149.28) < 0.2
    assert term.surface(np.array([[1461], [299792.458 / 96.8]]) / 149.28) > 3


@pytest.mark.parametrize("name", SPECTRAL)
def test_reduced_spectra_equal_raw(best_fit, reductions, name):
    basis, centre = block_basis(best_fit)
    weights = centre[:, None] + 0.01 * np.random.default_rng(1).normal(size=(len(basis), 5))
    reduced = reduced_chi2(name, Spectra(weights, 1.003, basis), reductions)
    assert reduced == pytest.approx(raw_chi2(name, Spectra(basis.T @ weights, 1.003)), abs=1e-6)


@pytest.mark.parametrize("name", ["simall", "sroll2"])
def test_low_ell_ee_fit(best_fit, reductions, name):
    (raw,), (smooth,) = REDUCIBLE[name].raw_terms(), REDUCIBLE[name].reduced_terms(reductions)
    ee, bump = best_fit[2, 2:30, None], np.exp(-((np.arange(2, 30)[:, None] / 11) ** 4))

    def error(low, high):
        power = ee * (1 + bump * ((np.linspace(low, high, 500) / 0.0543) ** 2 - 1))
        return smooth.surface(power) - raw.surface(power)

    assert np.sqrt(np.mean(error(0.04, 0.07) ** 2)) < 0.04
    assert np.abs(error(0.01, 0.14)).max() < 0.6
    through_zero = smooth.surface(np.ones((28, 1)) * np.linspace(-0.001, 0.001, 201))
    assert np.abs(np.diff(through_zero, 2)).max() < 1e-3


@pytest.mark.parametrize("name", TABLES)
def test_bao_table_fits(reductions, name):
    (raw,), (smooth,) = REDUCIBLE[name].raw_terms(), REDUCIBLE[name].reduced_terms(reductions)
    points = np.random.default_rng(2).uniform(raw.low, raw.high, (5000, len(raw.low))).T
    exact, fitted = raw.surface(points), smooth.surface(points)
    assert np.abs(fitted - exact)[exact < 6].max() < 0.03
    assert fitted[exact > 20].min(initial=20) > 18


@pytest.mark.parametrize("name", TABLES)
def test_chi2_grows_beyond_a_table(reductions, name):
    chi2 = []
    for rdrag in (100, 90, 80):
        theory = Distances.__new__(Distances)
        theory.transverse_distance = lambda z: np.array([[9000.0]])
        theory.hubble_distance = lambda z: np.array([[9000.0]])
        theory.rdrag = np.array([rdrag])
        chi2.append(reduced_chi2(name, theory, reductions).item())
    assert 100 < chi2[0] < chi2[1] < chi2[2] < np.inf


@pytest.mark.parametrize("name", loader.names("bao"))
def test_catalogue_bao_match_the_surveys_files(public_data, cobaya_point, name):
    assert reduced_chi2(name, cobaya_point, {}) == pytest.approx(raw_chi2(name, cobaya_point), abs=0.04)


def test_reduced_supernovae_equal_raw(reductions, cobaya_point):
    for theory in (cobaya_point, Distances(w=-0.4, wa=-1.8, omk=0.02)):
        for name in ("pantheon", "union3"):
            assert reduced_chi2(name, theory, reductions) == pytest.approx(raw_chi2(name, theory), abs=2e-3)


def test_reductions_are_plain_arrays_and_sets_reach_workers(reductions):
    assert all(array.dtype == float and np.isfinite(array).all() for array in reductions.values())
    chosen = select(["planck-2018", "eboss-dr16", "pantheon", "H0=70+-1"])
    assert [one.name for one in pickle.loads(pickle.dumps(chosen))] == [one.name for one in chosen]  # noqa: S301


def test_an_emulator_without_the_reduction_is_named():
    with pytest.raises(InputError, match="no reduction of simall"):
        REDUCIBLE["simall"].reduced_terms({})
