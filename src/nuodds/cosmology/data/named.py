"""The named data sets that rest on raw files, and the bundles. Gaussian BAO sets are in the catalogue."""

from functools import partial
from typing import NamedTuple

from nuodds.cosmology.data import bao_tables, cmb, supernovae
from nuodds.cosmology.data.data_set import DataSet

TAU = "optical-depth"

_PLANCK = {2015: ("arXiv:1507.02704",), 2018: ("arXiv:1907.12875",)}
_LENSING = {"2018": ("arXiv:1807.06210",), "pr4": ("arXiv:2206.07773",)}
_ACT = ("arXiv:2304.05202", "arXiv:2304.05203")
_DR16 = ("arXiv:2007.08991",)
_LOW_ELL_TT, _CMB_LENSING = ("low-ℓ temperature",), ("CMB lensing",)


def _high_ell(year: int, polarisation: bool) -> DataSet:
    return DataSet(
        f"planck-{year}-highl" + ("" if polarisation else "-tt"),
        f"Planck {year} plik_lite {'TT, TE and EE' if polarisation else 'TT'}, ℓ ≥ 30",
        _PLANCK[year],
        ("high-ℓ CMB",),
        cmb.Bandpowers(partial(cmb.plik_lite, year, polarisation=polarisation), calibrated=True),
        calibrated=True,
        primary_cmb=True,
    )


def _planck_lensing(release: str, marginalised: bool) -> DataSet:
    return DataSet(
        f"planck-{release}-lensing" + ("-marginalised" if marginalised else ""),
        f"Planck {release.upper()} lensing" + (", marginalised over the CMB spectra" if marginalised else ""),
        _LENSING[release],
        _CMB_LENSING,
        cmb.Bandpowers(partial(cmb.planck_lensing, release, marginalised=marginalised), not marginalised),
        calibrated=not marginalised,
    )


def _act_lensing(name: str, title: str, with_planck: bool) -> DataSet:
    return DataSet(
        name,
        f"{title} lensing, marginalised over the CMB spectra",
        _ACT + (_LENSING["pr4"] if with_planck else ()),
        _CMB_LENSING,
        cmb.Bandpowers(partial(cmb.act_lensing, with_planck=with_planck), calibrated=False),
    )


def _low_ell_ee(name: str, description: str, reference: str, file: str) -> DataSet:
    return DataSet(name, description, (reference,), (TAU,), cmb.LowEllEE(file), calibrated=True)


def _table(
    name: str, description: str, references: tuple[str, ...], tag: str, table: bao_tables.BaoTable
) -> DataSet:
    return DataSet(name, description, references, (tag,), table, table.observable.redshifts)


def _supernovae(name: str, description: str, reference: str, table: str, covariance: str) -> DataSet:
    recipe = supernovae.Supernovae(partial(supernovae.published_sample, table, covariance))
    return DataSet(name, description, (reference,), (supernovae.TAG,), recipe)


REDUCIBLE = {
    data_set.name: data_set
    for data_set in (
        *(_high_ell(year, polarisation) for year in (2018, 2015) for polarisation in (True, False)),
        DataSet(
            "planck-2018-lowl-tt",
            "Planck 2018 TT, ℓ < 30, in two log-normal bins",
            (*_PLANCK[2018], "arXiv:2104.05715"),
            _LOW_ELL_TT,
            cmb.LogNormalTT(),
        ),
        DataSet(
            "planck-2015-lowl-tt",
            "Planck 2015 TT, ℓ < 30, in two Gaussian bins",
            (*_PLANCK[2015], "arXiv:1909.05869"),
            _LOW_ELL_TT,
            cmb.Bandpowers(cmb.low_ell_tt_2015, calibrated=True),
            calibrated=True,
        ),
        _low_ell_ee("simall", "Planck 2018 EE, ℓ < 30", *_PLANCK[2018], "planck2018_lowl_ee/prob_table.txt"),
        _low_ell_ee(
            "sroll2",
            "Planck EE, ℓ < 30, from the SRoll2 maps",
            "arXiv:1908.09856",
            "planck_sroll2_lowl_ee/sroll2_prob_table.txt",
        ),
        *(_planck_lensing(release, marginalised) for release in _LENSING for marginalised in (False, True)),
        _act_lensing("act-dr6-lensing", "ACT DR6", with_planck=False),
        _act_lensing("act-planck-lensing", "ACT DR6 and Planck PR4", with_planck=True),
        _table(
            "mgs",
            "SDSS Main Galaxy Sample BAO, z = 0.15",
            ("arXiv:1409.3242",),
            "galaxies at z < 0.2",
            bao_tables.MGS,
        ),
        _table(
            "boss-dr11-cmass",
            "BOSS DR11 CMASS anisotropic BAO, z = 0.57",
            ("arXiv:1312.4877",),
            "galaxies at z = 0.43–0.6",
            bao_tables.CMASS,
        ),
        _table(
            "eboss-dr16-elg",
            "eBOSS DR16 emission-line galaxies: BAO at z = 0.845",
            _DR16,
            "emission-line galaxies",
            bao_tables.ELG,
        ),
        _table(
            "eboss-dr16-lya",
            "eBOSS DR16 Lyman-α forest, alone and with quasars: BAO at z = 2.334",
            _DR16,
            "Lyman-α forest",
            bao_tables.LYMAN_ALPHA,
        ),
        _supernovae(
            "pantheon",
            "Pantheon supernovae, in 40 bins",
            "arXiv:1710.00845",
            "sn_pantheon_binned/lcparam_DS17f.txt",
            "sn_pantheon_binned/sys_DS17f.txt",
        ),
        _supernovae(
            "union3",
            "Union3 supernovae, at 22 nodes",
            "arXiv:2311.12098",
            "sn_union3/lcparam_full.txt",
            "sn_union3/mag_covmat.txt",
        ),
    )
}


class Bundle(NamedTuple):
    description: str
    parts: tuple[str, ...]


_LOW_P = "tau=0.07+-0.02"
_DR16_TABLES = ("eboss-dr16-elg", "eboss-dr16-lya")

BUNDLES = {
    "planck-2018": Bundle(
        "Planck 2018 TT, TE and EE, with low-ℓ TT and EE",
        ("planck-2018-highl", "planck-2018-lowl-tt", "simall"),
    ),
    "planck-2018-tt": Bundle(
        "Planck 2018 TT, with low-ℓ TT and EE", ("planck-2018-highl-tt", "planck-2018-lowl-tt", "simall")
    ),
    "planck-2018-sroll2": Bundle(
        "Planck 2018 TT, TE and EE, with low-ℓ TT and SRoll2's low-ℓ EE",
        ("planck-2018-highl", "planck-2018-lowl-tt", "sroll2"),
    ),
    "planck-2015": Bundle(
        "Planck 2015 TT, TE and EE, with low-ℓ TT and τ = 0.07 ± 0.02 for lowP",
        ("planck-2015-highl", "planck-2015-lowl-tt", _LOW_P),
    ),
    "planck-2015-tt": Bundle(
        "Planck 2015 TT, with low-ℓ TT and τ = 0.07 ± 0.02 for lowP",
        ("planck-2015-highl-tt", "planck-2015-lowl-tt", _LOW_P),
    ),
    "boss-dr11": Bundle("BOSS DR11 LOWZ and CMASS BAO", ("boss-dr11-lowz", "boss-dr11-cmass")),
    "eboss-dr16": Bundle(
        "BOSS and eBOSS DR16 BAO: red and emission-line galaxies, quasars and Lyman-α",
        ("boss-dr12-lrg", "eboss-dr16-lrg", "eboss-dr16-qso", *_DR16_TABLES),
    ),
    "eboss-dr16-rsd": Bundle(
        "BOSS and eBOSS DR16 BAO, with fσ8 from red galaxies and quasars",
        ("boss-dr12-lrg-rsd", "eboss-dr16-lrg-rsd", "eboss-dr16-qso-rsd", *_DR16_TABLES),
    ),
    "sdss-di-valentino-2022": Bundle(
        "BOSS DR12 BAO, with BAO and fσ8 from eBOSS DR16's red galaxies and quasars",
        ("boss-dr12-lrg", "eboss-dr16-lrg-rsd", "eboss-dr16-qso-rsd"),
    ),
}
