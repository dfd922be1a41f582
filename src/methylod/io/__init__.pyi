from ._convert import convert as convert
from ._read import read as read
from ._read_means import read_means as read_means
from ._read_result import read_result as read_result
from .sheets.labels_and_truths import read_labels as read_labels
from .sheets.labels_and_truths import read_truth as read_truth
from .sheets.sample_sheets import join_sheet as join_sheet
from .sheets.sample_sheets import read_sheet as read_sheet
