"""Calibration on a laboratory's controls: samples whose composition is known, wholly or in part."""
