"""Linear operators that `restore` does not know, each for a square grey image."""

import numpy as np
from scipy import fft, ndimage, sparse
from scipy.sparse.linalg import LinearOperator


def k_space(side, share=0.25):
    """Cartesian MRI: the middle rows of k-space, and fewer and fewer further out."""
    distance = np.abs(fft.fftfreq(side))
    odds = np.where(distance < 0.04, 1e6, (0.55 - distance) ** 3)
    rows = np.random.default_rng(0).choice(side, round(share * side), False, odds / odds.sum())

    def forward(image):
        return fft.fft2(image.reshape(side, side), norm="ortho")[rows].ravel()

    def adjoint(lines):
        spectrum = np.zeros((side, side), complex)
        spectrum[rows] = lines.reshape(-1, side)
        return fft.ifft2(spectrum, norm="ortho").ravel()

    return LinearOperator((len(rows) * side, side**2), forward, adjoint, dtype=complex)


def tomography(side, views=30):
    """Parallel beams. Each pixel is shared between the two nearest detectors."""
    rows, columns = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
    detectors, pixels, projections = int(1.42 * side) + 2, np.arange(side**2), []
    for angle in np.linspace(0, np.pi, views, endpoint=False):
        first, share = np.divmod(columns * np.cos(angle) + rows * np.sin(angle) + detectors / 2, 1)
        places = np.r_[first, first + 1].astype(int), np.r_[pixels, pixels]
        projections.append(
            sparse.csr_array((np.r_[1 - share, share], places), (detectors + 1, side**2))
        )
    return sparse.vstack(projections, "csr")


def varying_blur(side, sigmas=(0.7, 1.4, 2.1, 2.8)):
    """A lens that is sharp in the middle and soft in the corners."""
    radius = np.hypot(*np.indices((side, side)) - side / 2) / side * 2**0.5 * (len(sigmas) - 1)
    shares = [np.maximum(1 - np.abs(radius - index), 0) for index in range(len(sigmas))]

    def forward(image):
        blurs = (ndimage.gaussian_filter(image.reshape(side, side), s) for s in sigmas)
        return sum(share * blur for share, blur in zip(shares, blurs, strict=True)).ravel()

    def adjoint(image):
        parts = (share * image.reshape(side, side) for share in shares)
        return sum(map(ndimage.gaussian_filter, parts, sigmas)).ravel()

    return LinearOperator((side**2, side**2), forward, adjoint, dtype=float)
