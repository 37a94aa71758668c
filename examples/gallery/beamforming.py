"""Multicast beamforming: the least power with which eight antennas reach five users."""

import cvxpy as cp
import numpy as np

import sandwich_opt as so


def steering(degrees):
    """The phases of a row of antennas half a wavelength apart, as seen from each direction."""
    return np.exp(1j * np.pi * np.outer(np.sin(np.radians(degrees)), np.arange(8)))


users = np.array([-50, -42, -5, 25, 33])
H = steering(users)
start = np.linalg.lstsq(H, np.ones(5))[0]  # it gives every user the same phase


def solve(solver="auto"):
    w = cp.Variable(8, complex=True, value=start)
    result = so.Problem(cp.Minimize(cp.sum_squares(w)), [cp.abs(H @ w) >= 1]).solve(solver)
    return result, w.value


def draw(ax, w):
    degrees = np.linspace(-90, 90, 361)
    ax.plot(degrees, np.abs(steering(degrees) @ start), label="equal phases")
    ax.plot(degrees, np.abs(steering(degrees) @ w), label="least power")
    ax.plot(users, np.ones(5), "k^", label="users")
    ax.set(xlabel="direction (degrees)", ylabel="amplitude")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


if __name__ == "__main__":
    print(solve()[0])
